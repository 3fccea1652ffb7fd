// RUN: voltaic-opt %s --vt-expand-math --vt-simplify | FileCheck %s \
// RUN:   --implicit-check-not vt.exp --implicit-check-not vt.pow --implicit-check-not vt.max
!v = tensor<3xf32>

// CHECK-LABEL: func @exp_becomes_a_polynomial
// CHECK-COUNT-9: vt.fma
// CHECK-NOT:     vt.fma
// CHECK:         return
func.func @exp_becomes_a_polynomial(%x: !v) -> !v {
  %y = vt.exp %x : !v
  return %y : !v
}

// CHECK-LABEL: func @a_square_is_one_product
// CHECK-NEXT:    vt.mul %arg0, %arg0
// CHECK-NEXT:    return
func.func @a_square_is_one_product(%x: !v) -> !v {
  %two = vt.constant dense<2.0> : !v
  %y = vt.pow %x, %two : !v
  return %y : !v
}

// The test is false for a NaN, which so passes through.
// CHECK-LABEL: func @relu_is_a_compare_and_a_select
// CHECK:         %[[LOW:.+]] = vt.le %arg0, %[[ZERO:[^ ]+]]
// CHECK-NEXT:    vt.select %[[LOW]], %[[ZERO]], %arg0
func.func @relu_is_a_compare_and_a_select(%x: !v) -> !v {
  %zero = vt.constant dense<0.0> : !v
  %y = vt.max %x, %zero : !v
  return %y : !v
}
