// RUN: voltaic-opt %s --vt-differentiate --vt-bound-batch-sums \
// RUN:   | FileCheck %s --implicit-check-not vt.batch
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

// CHECK-LABEL: func @the_rows_become_the_first_summed_axis
// CHECK-NEXT:    vt.transpose
// CHECK-NEXT:    %[[BACK:.+]] = vt.transpose {{.*}} to tensor<8x3xf32>
// CHECK-NEXT:    vt.reduce sum_chains %[[BACK]] [0, 1] live %arg1
func.func @the_rows_become_the_first_summed_axis(%x: !x, %live: tensor<i32>) -> tensor<f32> {
  %rows = vt.batch %x live %live : !x
  %columns = vt.transpose %rows [1, 0] : !x to tensor<3x8xf32>
  %sum = vt.reduce sum_chains %columns [0, 1] : tensor<3x8xf32> to tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: func @a_contraction_renumbers_its_loops
// CHECK-NEXT:    vt.contract %arg0 [0, 1], %arg0 [0, 1] live %arg1
func.func @a_contraction_renumbers_its_loops(%x: !x, %live: tensor<i32>) -> tensor<f32> {
  %rows = vt.batch %x live %live : !x
  %sum = vt.contract %rows [1, 0], %rows [1, 0] : !x, !x to tensor<f32>
  return %sum : tensor<f32>
}

// CHECK-LABEL: func @sums_that_are_only_differentiated_are_not_computed
// CHECK-NOT:     vt.reduce
// CHECK:         return
func.func @sums_that_are_only_differentiated_are_not_computed(%x: !x, %live: tensor<i32>) -> !x {
  %rows = vt.batch %x live %live : !x
  %sines = vt.sin %rows : !x
  %a = vt.reduce sum_chains %sines [0, 1] : !x to tensor<f32>
  %b = vt.reduce sum_chains %rows [0, 1] : !x to tensor<f32>
  %total = vt.add %a, %b : tensor<f32>
  %one = vt.constant dense<1.0> : tensor<f32>
  %slopes = vt.grad %total seed %one wrt (%rows) : tensor<f32>, (!x)
  return %slopes : !x
}
