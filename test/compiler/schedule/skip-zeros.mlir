// The second voltaic-opt shows that the result can be parsed back.
// RUN: voltaic-opt %s --vt-fuse --vt-skip-zeros | voltaic-opt | FileCheck %s
!x = tensor<3x4xf32>
!w = tensor<2x4xf32>
!y = tensor<3x2xf32>

// CHECK-LABEL: func @zero_blocks_are_dropped
// CHECK-NEXT:    vt.group contract [3, 2] over [4]
// CHECK-SAME:      #vt.sparse<"w", loop = 1, starts = [0, 2], terms = [0, 2],
// CHECK-SAME:      values = [1.0{{0*}}e+00, 3.0{{0*}}e+00, {{(0.0+e.00, ){30}(2.0+e.00, 0.0+e.00)}}
// CHECK-NEXT:      terms(%arg0[0, 2] : tensor<3x4xf32>)
func.func @zero_blocks_are_dropped(%x: !x) -> !y {
  %w = vt.constant {vt.weight = "w", vt.pruned}
      dense<[[1.0, 0.0, 2.0, 0.0], [3.0, 0.0, 0.0, 0.0]]> : !w
  %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
  return %y : !y
}

// Half of the elements are zero, but each term has a nonzero one.
// CHECK-LABEL: func @scattered_zeros_stay
// CHECK:         vt.group contract {{.*}}dense_because = "0% of its blocks of 32 outputs are zero
func.func @scattered_zeros_stay(%x: !x) -> !y {
  %w = vt.constant {vt.weight = "w", vt.pruned}
      dense<[[1.0, 0.0, 2.0, 0.0], [0.0, 3.0, 0.0, 4.0]]> : !w
  %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
  return %y : !y
}

// CHECK-LABEL: func @a_weight_that_is_not_pruned_keeps_its_zeros
// CHECK:         vt.group contract [3, 2] over [4]{{ *$}}
func.func @a_weight_that_is_not_pruned_keeps_its_zeros(%x: !x) -> !y {
  %w = vt.constant {vt.weight = "w"}
      dense<[[1.0, 0.0, 2.0, 0.0], [3.0, 0.0, 0.0, 0.0]]> : !w
  %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
  return %y : !y
}
