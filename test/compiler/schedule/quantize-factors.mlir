// RUN: voltaic-opt %s --vt-quantize-factors --vt-fuse --vt-choose-layouts | FileCheck %s
!m = tensor<64x64xf32>

// CHECK-LABEL: func @a_captured_weight_is_quantized_before_the_scan
// CHECK:         %[[W:.+]]:2 = vt.group quantize [64, 64]
// CHECK-NEXT:      inputs(%arg1[0, 1]
// CHECK:         vt.scan 5 from({{.*}}) over() with(%[[W]]#0, %[[W]]#1)
// CHECK-COUNT-2:   vt.group quantize
// CHECK-NOT:       vt.group quantize
// CHECK:           vt.next
func.func @a_captured_weight_is_quantized_before_the_scan(%x: !m, %w: !m) -> !m {
  %last = vt.scan 5 from(%x) over() with(%w) : (!m, !m) -> !m {
  ^bb0(%carried: !m, %weight: !m):
    %there = vt.contract %carried [0, 2], %weight [2, 1] int8 rhs : !m, !m to !m
    %back = vt.contract %there [0, 2], %weight [1, 2] int8 rhs : !m, !m to !m
    vt.next %back : !m
  }
  return %last : !m
}

!x = tensor<8x197x64xf32>

// CHECK-LABEL: func @lines_that_fill_no_vectors_are_broadcast
// CHECK:         vt.group quantize [8, 197, 64]
// CHECK:           results({{.*}} #vt.blocks<[2], narrow = false>>)
// CHECK:           math.sqrt
// CHECK:         vt.group contract [8, 197, 64] over [64] vector 2
func.func @lines_that_fill_no_vectors_are_broadcast(%x: !x, %w: !m) -> !x {
  %root = vt.sqrt %x : !x
  %y = vt.contract %root [0, 1, 3], %w [3, 2] int8 rhs : !x, !m to !x
  return %y : !x
}

!c = tensor<32x32x32xf32>
!s = tensor<32x32xf32>

// No tile of a moderate size holds whole blocks along both [1, 2] and [0, 2].
// CHECK-LABEL: func @directions_with_a_common_axis_have_their_own_kernels
// CHECK:         %{{[0-9]+}} = vt.group quantize [32, 32, 32]
// CHECK-NEXT:      inputs(%arg0
// CHECK-NEXT:      results({{.*}} #vt.blocks<[1, 2], narrow = false, {{[^>]*}}>>)
// CHECK:         %{{[0-9]+}} = vt.group quantize [32, 32, 32]
// CHECK-NEXT:      inputs(%arg0
// CHECK-NEXT:      results({{.*}} #vt.blocks<[0, 2], narrow = true, {{[^>]*}}>>)
func.func @directions_with_a_common_axis_have_their_own_kernels(%c: !c) -> !s {
  %y = vt.contract %c [0, 2, 3], %c [2, 1, 3] int8 rhs : !c, !c to !s
  return %y : !s
}

// CHECK-LABEL: func @the_readers_of_a_product_share_a_quantizer
// CHECK:         %[[Y:[0-9]+]] = vt.group contract
// CHECK:         %{{[0-9]+}}:2 = vt.group quantize [64, 64]
// CHECK-NEXT:      inputs(%[[Y]][0, 1]
// CHECK:           math.absf
// CHECK-NOT:     vt.group quantize
func.func @the_readers_of_a_product_share_a_quantizer(%x: !m) -> !m {
  %y = vt.contract %x [0, 2], %x [2, 1] : !m, !m to !m
  %size = vt.abs %y : !m
  %sum = vt.add %y, %size : !m
  %difference = vt.sub %y, %size : !m
  %z = vt.contract %sum [0, 2], %difference [1, 2] int8 rhs : !m, !m to !m
  return %z : !m
}
