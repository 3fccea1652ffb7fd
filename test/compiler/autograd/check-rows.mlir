// RUN: voltaic-opt %s --vt-check-rows --split-input-file --verify-diagnostics

func.func @rows_may_not_be_summed(%x: tensor<8x3xf32>, %live: tensor<i32>) -> tensor<3xf32> {
  %rows = vt.batch %x live %live : tensor<8x3xf32>
  // expected-error @+1 {{this sums over the rows of the batch}}
  %sum = vt.reduce sum_chains %rows [0] : tensor<8x3xf32> to tensor<3xf32>
  return %sum : tensor<3xf32>
}

// -----

func.func @rows_may_not_meet(%x: tensor<8x8xf32>, %live: tensor<i32>) -> tensor<8x8xf32> {
  %rows = vt.batch %x live %live : tensor<8x8xf32>
  %columns = vt.transpose %rows [1, 0] : tensor<8x8xf32> to tensor<8x8xf32>
  // expected-error @+1 {{pairs each row of the batch with every other}}
  %sum = vt.add %rows, %columns : tensor<8x8xf32>
  return %sum : tensor<8x8xf32>
}

// -----

!x = tensor<8x3xf32>

func.func @rows_may_not_be_shifted(%x: !x, %live: tensor<i32>) -> !x {
  %rows = vt.batch %x live %live : !x
  %columns = vt.window %rows at affine_map<(n, c) -> (n, c + 1)> : !x to !x
  // expected-error @+1 {{selects or moves rows of the batch}}
  %next = vt.window %columns at affine_map<(n, c) -> (n + 1, c)> : !x to !x
  return %next : !x
}

// -----

func.func @rows_must_stay_on_one_axis(%x: tensor<8x3xf32>, %live: tensor<i32>) -> tensor<4x6xf32> {
  %rows = vt.batch %x live %live : tensor<8x3xf32>
  %merged = vt.reshape %rows : tensor<8x3xf32> to tensor<24xf32>
  // expected-error @+1 {{its rows no longer lie along one axis}}
  %pairs = vt.reshape %merged : tensor<24xf32> to tensor<4x6xf32>
  return %pairs : tensor<4x6xf32>
}

// -----

func.func @rows_may_not_be_looked_up(%x: tensor<8xf32>, %id: tensor<i32>) -> tensor<f32> {
  %rows = vt.batch %x live %id : tensor<8xf32>
  // expected-error @+1 {{looks up rows of the batch}}
  %row = vt.gather %rows, %id shared 0 : tensor<8xf32>, tensor<i32> to tensor<f32>
  return %row : tensor<f32>
}

// -----

func.func @rows_may_not_be_compared(%x: tensor<8xf32>, %live: tensor<i32>) -> tensor<f32> {
  %rows = vt.batch %x live %live : tensor<8xf32>
  // expected-error @+1 {{compares the rows of the batch with each other}}
  %max = vt.reduce max %rows [0] : tensor<8xf32> to tensor<f32>
  return %max : tensor<f32>
}

// -----

func.func @rows_may_not_be_scanned(%x: tensor<8xf32>, %live: tensor<i32>) -> tensor<2xf32> {
  %rows = vt.batch %x live %live : tensor<8xf32>
  %zero = vt.constant dense<0.0> : tensor<f32>
  // expected-error @+1 {{scans along the batch}}
  %last = vt.scan 8 from (%zero) over (%rows) with ()
      : (tensor<f32>, tensor<8xf32>) -> tensor<f32> {
  ^iteration(%carried: tensor<f32>, %item: tensor<f32>):
    vt.next %item : tensor<f32>
  }
  %twice = vt.broadcast %last [] : tensor<f32> to tensor<2xf32>
  return %twice : tensor<2xf32>
}

// -----

!x = tensor<8x3xf32>

func.func @sums_that_are_only_differentiated_mix_no_rows(%x: !x, %live: tensor<i32>) -> !x {
  %rows = vt.batch %x live %live : !x
  %sines = vt.sin %rows : !x
  %a = vt.reduce sum_chains %sines [0, 1] : !x to tensor<f32>
  %b = vt.reduce sum_chains %rows [0, 1] : !x to tensor<f32>
  %total = vt.add %a, %b : tensor<f32>
  %one = vt.constant dense<1.0> : tensor<f32>
  %slopes = vt.grad %total seed %one wrt (%rows) : tensor<f32>, (!x)
  return %slopes : !x
}
