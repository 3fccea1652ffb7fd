// RUN: voltaic-opt %s --vt-autograd --split-input-file --verify-diagnostics | FileCheck %s
!x = tensor<8x3xf32>
!w = tensor<5x3xf32>
!y = tensor<8x5xf32>

// CHECK-LABEL: func @a_weights_gradient_stops_at_the_live_rows
// CHECK-NEXT:    vt.contract {{.*}} live %arg3
func.func @a_weights_gradient_stops_at_the_live_rows(%x: !x, %w: !w, %dy: !y, %live: tensor<i32>)
    -> !w {
  %rows = vt.batch %x live %live : !x
  %y = vt.contract %rows [0, 2], %w [1, 2] : !x, !w to !y
  %dw = vt.grad %y seed %dy wrt (%w) : !y, (!w)
  return %dw : !w
}

// -----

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

// CHECK-LABEL: func @sums_that_are_only_differentiated_mix_no_rows
// CHECK-NOT:     vt.reduce
// CHECK:         return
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
