// RUN: voltaic-opt %s --vt-share-equal-rows | FileCheck %s
!x = tensor<8x3xf32>
!sum = tensor<f32>

// CHECK-LABEL: func @a_metric_gives_its_terms
// CHECK-SAME:    tensor<8xf32> {vt.port = #vt.port<row_terms "loss">}) attributes {vt.rows_alike}
// CHECK:         %[[TERMS:.+]] = vt.reduce sum_lanes
// CHECK:         return %{{.+}}, %[[TERMS]] :
func.func @a_metric_gives_its_terms(%x: !x, %live: tensor<i32>)
    -> (!sum {vt.port = #vt.port<metric_sum "loss">}) {
  %rows = vt.batch %x live %live : !x
  %terms = vt.reduce sum_lanes %rows [1] : !x to tensor<8xf32>
  %sum = vt.reduce sum_chains %terms [0] live %live : tensor<8xf32> to !sum
  return %sum : !sum
}

// CHECK-LABEL: func @a_column_number_is_the_same_in_every_row
// CHECK-SAME:    vt.rows_alike
func.func @a_column_number_is_the_same_in_every_row(%x: tensor<8x8xi32>, %live: tensor<i32>)
    -> (tensor<8x8xi32> {vt.port = #vt.port<prediction>}) {
  %rows = vt.batch %x live %live : tensor<8x8xi32>
  %places = vt.iota axis 0 : tensor<8x8xi32>
  %columns = vt.transpose %places [1, 0] : tensor<8x8xi32> to tensor<8x8xi32>
  %y = vt.add %rows, %columns : tensor<8x8xi32>
  return %y : tensor<8x8xi32>
}

// CHECK-LABEL: func @a_weight_for_each_place_is_not
// CHECK-NOT:     vt.rows_alike
func.func @a_weight_for_each_place_is_not(%x: !x, %w: tensor<24xf32>, %live: tensor<i32>)
    -> (!x {vt.port = #vt.port<prediction>}) {
  %rows = vt.batch %x live %live : !x
  %shift = vt.reshape %w : tensor<24xf32> to !x
  %y = vt.add %rows, %shift : !x
  return %y : !x
}
