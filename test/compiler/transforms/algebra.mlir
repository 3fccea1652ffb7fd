// RUN: voltaic-opt %s --vt-algebra --vt-dce | FileCheck %s
!v = tensor<3xf32>

// CHECK-LABEL: func @exact_identities_apply
// CHECK-NEXT:    return %arg0
func.func @exact_identities_apply(%x: !v) -> !v {
  %one = vt.constant dense<1.0> : !v
  %minus_zero = vt.constant dense<-0.0> : !v
  %a = vt.mul %one, %x : !v
  %b = vt.add %a, %minus_zero : !v
  %c = vt.neg %b : !v
  %d = vt.neg %c : !v
  return %d : !v
}

// Each would change a -0, a NaN or a rounding.
// CHECK-LABEL: func @inexact_identities_do_not
// CHECK:         vt.add %arg0
// CHECK-NEXT:    vt.mul %arg0
// CHECK-NEXT:    vt.sub %arg0, %arg0
// CHECK-NEXT:    vt.div %arg0
func.func @inexact_identities_do_not(%x: !v) -> (!v, !v, !v, !v) {
  %zero = vt.constant dense<0.0> : !v
  %three = vt.constant dense<3.0> : !v
  %a = vt.add %x, %zero : !v
  %b = vt.mul %x, %zero : !v
  %c = vt.sub %x, %x : !v
  %d = vt.div %x, %three : !v
  return %a, %b, %c, %d : !v, !v, !v, !v
}

// CHECK-LABEL: func @a_power_of_two_divides_by_multiplying
// CHECK-NEXT:    %[[QUARTER:.+]] = vt.constant dense<2.500000e-01>
// CHECK-NEXT:    vt.mul %arg0, %[[QUARTER]]
func.func @a_power_of_two_divides_by_multiplying(%x: !v) -> !v {
  %four = vt.constant dense<4.0> : !v
  %y = vt.div %x, %four : !v
  return %y : !v
}

// CHECK-LABEL: func @a_contraction_absorbs_a_transpose
// CHECK-NEXT:    vt.contract %arg0 [0, 2], %arg1 [1, 2]
func.func @a_contraction_absorbs_a_transpose(%x: tensor<2x3xf32>, %w: tensor<5x3xf32>)
    -> tensor<2x5xf32> {
  %t = vt.transpose %w [1, 0] : tensor<5x3xf32> to tensor<3x5xf32>
  %y = vt.contract %x [0, 2], %t [2, 1] : tensor<2x3xf32>, tensor<3x5xf32> to tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}

// CHECK-LABEL: func @work_is_done_before_a_broadcast
// CHECK-NEXT:    %[[ROOT:.+]] = vt.sqrt %arg0 : tensor<3xf32>
// CHECK-NEXT:    vt.broadcast %[[ROOT]]
func.func @work_is_done_before_a_broadcast(%x: !v) -> tensor<9x3xf32> {
  %rows = vt.broadcast %x [1] : !v to tensor<9x3xf32>
  %y = vt.sqrt %rows : tensor<9x3xf32>
  return %y : tensor<9x3xf32>
}

// CHECK-LABEL: func @the_mask_of_a_relu_comes_from_its_output
// CHECK:         %[[Y:.+]] = vt.max %arg0, %[[ZERO:[^ ]+]]
// CHECK-NEXT:    vt.lt %[[ZERO]], %[[Y]]
func.func @the_mask_of_a_relu_comes_from_its_output(%x: !v) -> (!v, tensor<3xi1>) {
  %zero = vt.constant dense<0.0> : !v
  %y = vt.max %x, %zero : !v
  %mask = vt.lt %zero, %x : !v
  return %y, %mask : !v, tensor<3xi1>
}
