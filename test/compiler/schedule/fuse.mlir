// RUN: voltaic-opt %s --vt-fuse --split-input-file --verify-diagnostics | FileCheck %s
!m = tensor<5x7xf32>

// CHECK-LABEL: func @views_become_loop_numbers
// CHECK-NEXT:    vt.group map [5, 7]
// CHECK-NEXT:      inputs(%arg0[1, 0] : tensor<7x5xf32>, %arg1[1] : tensor<7xf32>)
// CHECK-NOT:     vt.group
func.func @views_become_loop_numbers(%x: tensor<7x5xf32>, %bias: tensor<7xf32>) -> !m {
  %turned = vt.transpose %x [1, 0] : tensor<7x5xf32> to !m
  %rows = vt.broadcast %bias [1] : tensor<7xf32> to !m
  %y = vt.add %turned, %rows : !m
  return %y : !m
}

// CHECK-LABEL: func @a_sum_gets_a_prologue_and_an_epilogue
// CHECK-NEXT:    vt.group sum_lanes [5] over [7]
// CHECK:           arith.mulf
// CHECK:         } epilogue {
// CHECK:           math.sqrt
// CHECK-NOT:     vt.group
func.func @a_sum_gets_a_prologue_and_an_epilogue(%x: !m) -> tensor<5xf32> {
  %squares = vt.mul %x, %x : !m
  %sum = vt.reduce sum_lanes %squares [1] : !m to tensor<5xf32>
  %norm = vt.sqrt %sum : tensor<5xf32>
  return %norm : tensor<5xf32>
}

// CHECK-LABEL: func @a_flag_is_fused_with_the_value_that_it_tests
// CHECK-NEXT:    %{{.+}}:2 = vt.group map [5, 7]
// CHECK-NOT:     vt.group map [5, 7]
func.func @a_flag_is_fused_with_the_value_that_it_tests(%x: !m) -> (!m, tensor<i1>) {
  %y = vt.sqrt %x : !m
  %nan = vt.ne %y, %y : !m
  %any = vt.reduce any %nan [0, 1] : tensor<5x7xi1> to tensor<i1>
  return %y, %any : !m, tensor<i1>
}

// -----

// CHECK-LABEL: func @a_composite_is_expanded_in_its_kernel
// CHECK:         vt.group map [3]
// CHECK-NOT:     vt.exp
// CHECK:           math.fma
// CHECK-NOT:     vt.group
func.func @a_composite_is_expanded_in_its_kernel(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = vt.exp %x : tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

// The constants are inputs, so all such keys share a kernel. Its 20 rounds serve both words.
// CHECK-LABEL: func @both_words_of_a_key_come_from_one_kernel
// CHECK:         vt.group map []
// CHECK-NEXT:      inputs(%arg0[] : {{[^,]*}}, %arg1[] : {{[^,]*}}, %{{[0-9]+}}[] : {{[^,]*}}, %{{[0-9]+}}[] : {{[^,]*}})
// CHECK-COUNT-20:  arith.shli
// CHECK-NOT:       arith.shli
!i = tensor<i32>
func.func @both_words_of_a_key_come_from_one_kernel(%k0: !i, %k1: !i) -> tensor<4xi32> {
  %c0 = vt.constant dense<7> : !i
  %c1 = vt.constant dense<8> : !i
  %w0 = vt.threefry0 %k0, %k1, %c0, %c1 : !i
  %w1 = vt.threefry1 %k0, %k1, %c0, %c1 : !i
  %a = vt.broadcast %w0 [] : !i to tensor<4xi32>
  %b = vt.broadcast %w1 [] : !i to tensor<4xi32>
  %y = vt.xor %a, %b : tensor<4xi32>
  return %y : tensor<4xi32>
}
