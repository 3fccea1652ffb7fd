// RUN: voltaic-opt %s --vt-fuse --vt-choose-layouts | FileCheck %s -DWIDTH=16
// RUN: voltaic-opt %s --vt-fuse --vt-choose-layouts=target=x86-64-v4 | FileCheck %s -DWIDTH=32
// RUN: not voltaic-opt %s --vt-choose-layouts=target=z80 2>&1 | FileCheck %s --check-prefix BAD
// BAD: unknown target z80
!w = tensor<64x32xf32>

// With a single row, only the outputs can fill the lanes, so the weight is stored along them.
// CHECK:       vt.state weight "w" : tensor<64x32xf32, #vt.panels<axis 0, width [[WIDTH]]>>
// CHECK-LABEL: func @state_takes_the_layout_of_its_reader
// CHECK-NEXT:    vt.group contract [64] over [32] vector 0{{ *$}}
// CHECK-NOT:     vt.group
vt.state weight "w" : !w
func.func @state_takes_the_layout_of_its_reader(%w: !w {vt.state = "w"}, %x: tensor<32xf32>)
    -> tensor<64xf32> {
  %y = vt.contract %x [1], %w [0, 1] : tensor<32xf32>, !w to tensor<64xf32>
  return %y : tensor<64xf32>
}

// The workspace has a cache line for the count, and 32 floats for each of 8 chains.
// CHECK-LABEL: func @a_long_sum_with_few_results_uses_split_k
// CHECK-NEXT:    vt.group sum_chains [32] over [2048] vector 0 {split_k_bytes = 1088
func.func @a_long_sum_with_few_results_uses_split_k(%x: tensor<2048x32xf32>) -> tensor<32xf32> {
  %y = vt.reduce sum_chains %x [0] : tensor<2048x32xf32> to tensor<32xf32>
  return %y : tensor<32xf32>
}
