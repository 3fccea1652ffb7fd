// RUN: voltaic-opt %s --vt-differentiate --vt-dce | FileCheck %s --implicit-check-not vt.grad
!x = tensor<2x3xf32>
!w = tensor<5x3xf32>
!y = tensor<2x5xf32>

// CHECK-LABEL: func @a_contraction_gives_one_for_each_input_that_is_asked_for
// CHECK-NEXT:    %[[DW:.+]] = vt.contract %arg0 [2, 1], %arg2 [2, 0]
// CHECK-NEXT:    return %[[DW]]
func.func @a_contraction_gives_one_for_each_input_that_is_asked_for(%x: !x, %w: !w, %dy: !y) -> !w {
  %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
  %dw = vt.grad %y seed %dy wrt (%w) : !y, (!w)
  return %dw : !w
}

// CHECK-LABEL: func @a_slope_is_gated_by_the_cotangent
// CHECK-NEXT:    %[[Y:.+]] = vt.exp %arg0
// CHECK-NEXT:    vt.gated_mul %arg1, %[[Y]]
func.func @a_slope_is_gated_by_the_cotangent(%x: !x, %dy: !x) -> !x {
  %y = vt.exp %x : !x
  %dx = vt.grad %y seed %dy wrt (%x) : !x, (!x)
  return %dx : !x
}

// CHECK-LABEL: func @nothing_passes_stop_gradient
// CHECK-NEXT:    %[[ZEROS:.+]] = vt.constant dense<0.000000e+00>
// CHECK-NEXT:    return %[[ZEROS]]
func.func @nothing_passes_stop_gradient(%x: !x, %dy: !x) -> !x {
  %y = vt.stop_gradient %x : !x
  %dx = vt.grad %y seed %dy wrt (%x) : !x, (!x)
  return %dx : !x
}
