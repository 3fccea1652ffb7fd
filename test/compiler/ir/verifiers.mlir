// RUN: voltaic-opt %s --split-input-file --verify-diagnostics

func.func @iota_axis() {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %y = vt.iota axis 2 : tensor<2x3xi32>
  return
}

// -----

func.func @convert_to_itself(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{must change the element type}}
  %y = vt.convert %x : tensor<2x3xf32> to tensor<2x3xf32>
  return
}

// -----

func.func @bitcast_to_itself(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{must change the element type}}
  %y = vt.bitcast %x : tensor<2x3xf32> to tensor<2x3xf32>
  return
}

// -----

func.func @integer_division(%x: tensor<3xi32>) {
  // expected-error @+1 {{32-bit float}}
  %y = vt.div %x, %x : tensor<3xi32>
  return
}

// -----

func.func @dynamic_shape(%x: tensor<?xf32>) {
  // expected-error @+1 {{statically shaped}}
  %y = vt.neg %x : tensor<?xf32>
  return
}

// -----

func.func @broadcast_axis_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs one result axis for each input axis}}
  %y = vt.broadcast %x [0] : tensor<2x3xf32> to tensor<2x3x4xf32>
  return
}

// -----

func.func @broadcast_that_transposes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{axes must ascend}}
  %y = vt.broadcast %x [1, 0] : tensor<2x3xf32> to tensor<3x2xf32>
  return
}

// -----

func.func @broadcast_size(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot stretch size 2 to 4}}
  %y = vt.broadcast %x [0, 1] : tensor<2x3xf32> to tensor<4x3xf32>
  return
}

// -----

func.func @transpose_axes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{axes must be a permutation}}
  %y = vt.transpose %x [0, 0] : tensor<2x3xf32> to tensor<2x2xf32>
  return
}

// -----

func.func @transpose_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result must have shape [3, 2]}}
  %y = vt.transpose %x [1, 0] : tensor<2x3xf32> to tensor<2x3xf32>
  return
}

// -----

func.func @reshape_elements(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %y = vt.reshape %x : tensor<2x3xf32> to tensor<5xf32>
  return
}

// -----

func.func @reduce_no_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs at least one axis}}
  %y = vt.reduce max %x [] : tensor<2x3xf32> to tensor<2x3xf32>
  return
}

// -----

func.func @reduce_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result must have shape [3]}}
  %y = vt.reduce max %x [0] : tensor<2x3xf32> to tensor<2xf32>
  return
}

// -----

func.func @sum_of_integers(%x: tensor<3xi32>) {
  // expected-error @+1 {{need f32 elements}}
  %y = vt.reduce sum_chains %x [0] : tensor<3xi32> to tensor<i32>
  return
}

// -----

func.func @lanes_over_two_axes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{takes one axis}}
  %y = vt.reduce sum_lanes %x [0, 1] : tensor<2x3xf32> to tensor<f32>
  return
}

// -----

func.func @live_maximum(%x: tensor<2x3xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{only `sum_chains` takes `live`}}
  %y = vt.reduce max %x [0] live %n : tensor<2x3xf32> to tensor<3xf32>
  return
}

// -----

func.func @any_of_floats(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs bool elements}}
  %y = vt.reduce any %x [0, 1] : tensor<2x3xf32> to tensor<f32>
  return
}

// -----

func.func @any_of_some_axes(%x: tensor<2x3xi1>) {
  // expected-error @+1 {{must cover all axes}}
  %y = vt.reduce any %x [0] : tensor<2x3xi1> to tensor<3xi1>
  return
}

// -----

func.func @contract_loop_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs one loop for each axis}}
  %y = vt.contract %x [0], %x [0, 1] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<f32>
  return
}

// -----

func.func @contract_loop_range(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{loop 9 is out of range}}
  %y = vt.contract %x [0, 9], %x [0, 9] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<f32>
  return
}

// -----

func.func @contract_diagonal(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{loop 0 occurs twice}}
  %y = vt.contract %x [0, 0], %x [0, 1] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<f32>
  return
}

// -----

func.func @contract_unused_loop(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result loop 0 occurs in neither}}
  %y = vt.contract %x [1, 2], %x [1, 2] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<4xf32>
  return
}

// -----

func.func @contract_one_sided_sum(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{summed loop 1 must occur in both}}
  %y = vt.contract %x [0, 1], %x [0, 2] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<2xf32>
  return
}

// -----

func.func @contract_sizes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{loop 2 has sizes 3 and 2}}
  %y = vt.contract %x [0, 2], %x [2, 1] : tensor<2x3xf32>, tensor<2x3xf32> to tensor<2x3xf32>
  return
}

// -----

func.func @contract_live_without_sum(%x: tensor<3xf32>, %n: tensor<i32>) {
  // expected-error @+1 {{`live` needs a summed loop}}
  %y = vt.contract %x [0], %x [0] live %n : tensor<3xf32>, tensor<3xf32> to tensor<3xf32>
  return
}

// -----

func.func @batch_of_a_scalar(%x: tensor<f32>, %n: tensor<i32>) {
  // expected-error @+1 {{needs an axis for the batch}}
  %y = vt.batch %x live %n : tensor<f32>
  return
}

// -----

func.func @window_map(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{needs a map from 1 axes to 2}}
  %y = vt.window %x at affine_map<(i) -> (i)> : tensor<2x3xf32> to tensor<2xf32>
  return
}

// -----

func.func @spread_that_collides(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{sends no two elements to one place}}
  %y = vt.spread %x at affine_map<(i, j) -> (i + j)> : tensor<2x3xf32> to tensor<4xf32>
  return
}

// -----

func.func @gather_shared_axes(%x: tensor<2x3xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{share 1 axes}}
  %y = vt.gather %x, %i shared 1 : tensor<2x3xf32>, tensor<5xi32> to tensor<5xf32>
  return
}

// -----

func.func @gather_shape(%x: tensor<2x3xf32>, %i: tensor<5xi32>) {
  // expected-error @+1 {{needs the shape [5, 3]}}
  %y = vt.gather %x, %i shared 0 : tensor<2x3xf32>, tensor<5xi32> to tensor<5xf32>
  return
}

// -----

func.func @scatter_live_without_places(%x: tensor<3xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{`live` needs an axis of places}}
  %y = vt.scatter_add %x, %i shared 0 live %i : tensor<3xf32>, tensor<i32> to tensor<2x3xf32>
  return
}

// -----

func.func @scan_length(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{operand 0 does not fit}}
  %y = vt.scan 5 from () over (%x) with () : (tensor<2x3xf32>) -> tensor<5x3xf32> {
  ^iteration(%item: tensor<3xf32>):
    vt.next %item : tensor<3xf32>
  }
  return
}

// -----

func.func @scan_result(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result 0 does not fit}}
  %y = vt.scan 2 from () over (%x) with () : (tensor<2x3xf32>) -> tensor<3xf32> {
  ^iteration(%item: tensor<3xf32>):
    vt.next %item : tensor<3xf32>
  }
  return
}

// -----

func.func @part_of_one_long_chain(%x: tensor<600xf32>, %i: tensor<i32>) {
  %y = vt.reduce sum_chains %x [0] part(%i, %i : tensor<i32>, tensor<i32>)
      // expected-error @+1 {{one chain has at most 256 terms}}
      {vt.part = #vt.part<terms = 300, grain = 1, one_chain = true>} : tensor<600xf32> to tensor<f32>
  return
}

// -----

func.func @part_without_grain(%x: tensor<600xf32>, %i: tensor<i32>) {
  %y = vt.reduce sum_chains %x [0] part(%i, %i : tensor<i32>, tensor<i32>)
      // expected-error @+1 {{needs positive `terms` and `grain`}}
      {vt.part = #vt.part<terms = 300, grain = 0>} : tensor<600xf32> to tensor<f32>
  return
}

// -----

func.func @part_without_its_start(%x: tensor<600xf32>, %i: tensor<i32>) {
  // expected-error @+1 {{needs the `part` operands that `vt.part` names}}
  %y = vt.reduce sum_chains %x [0] part(%i, %i : tensor<i32>, tensor<i32>)
      {vt.part = #vt.part<terms = 300, grain = 1, has_start = true>} : tensor<600xf32> to tensor<f32>
  return
}

// -----

func.func @sort_without_bits(%x: tensor<6xi32>) {
  // expected-error @+1 {{needs an axis, and from 1 to 31 bits}}
  %keys, %places = vt.sort %x bits 0 : tensor<6xi32>
  return
}

// -----

func.func @put_of_other_rows(%table: tensor<6x2xf32>, %ids: tensor<3xi32>, %rows: tensor<4x2xf32>) {
  // expected-error @+1 {{needs a list of ids, and one row of the table for each}}
  %y = vt.put %table, %ids, %rows : tensor<6x2xf32>, tensor<3xi32>, tensor<4x2xf32>
  return
}

// -----

func.func @segments_of_other_width(%x: tensor<6x2xf32>, %i: tensor<6xi32>) {
  // expected-error @+1 {{needs operands and a result that agree in their other axes}}
  %y = vt.segment_sum %x, %i, %i, %i
      : tensor<6x2xf32>, tensor<6xi32>, tensor<6xi32>, tensor<6xi32> to tensor<4x3xf32>
  return
}

// -----

func.func @heads_without_their_entries(%x: tensor<6xf32>, %heads: tensor<6xi1>, %i: tensor<6xi32>) {
  // expected-error @+1 {{needs an entry for each term if `segments` is bool}}
  %y = vt.segment_sum %x, %heads, %i, %i
      : tensor<6xf32>, tensor<6xi1>, tensor<6xi32>, tensor<6xi32> to tensor<4xf32>
  return
}

// -----

func.func @vmap_without_axes(%x: tensor<6xf32>) {
  // expected-error @+1 {{has a value of the wrong type for "vt.vmap"}}
  %y = vt.neg %x {vt.vmap = [6]} : tensor<6xf32>
  return
}
