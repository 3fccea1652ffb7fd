// RUN: voltaic-opt %s --vt-expand-spreads --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: func @padding_reads_out_of_range
// CHECK-NEXT:    vt.window %arg0 at affine_map<(d0) -> (d0 - 2)>
func.func @padding_reads_out_of_range(%x: tensor<3xf32>) -> tensor<7xf32> {
  %y = vt.spread %x at affine_map<(i) -> (i + 2)> : tensor<3xf32> to tensor<7xf32>
  return %y : tensor<7xf32>
}

// CHECK-LABEL: func @gaps_fall_off_an_axis_of_size_one
// CHECK:         vt.window {{.*}}(d0 floordiv 2, d0 mod 2)> : tensor<3x1xf32>
func.func @gaps_fall_off_an_axis_of_size_one(%x: tensor<3xf32>) -> tensor<5xf32> {
  %y = vt.spread %x at affine_map<(i) -> (i * 2)> : tensor<3xf32> to tensor<5xf32>
  return %y : tensor<5xf32>
}

// CHECK-LABEL: func @patches_that_tile_are_never_written_out
// CHECK-NEXT:    vt.window %arg0 at affine_map<(d0) -> (d0 floordiv 2, d0 mod 2)>
// CHECK-NEXT:    vt.neg {{.*}} : tensor<6xf32>
func.func @patches_that_tile_are_never_written_out(%x: tensor<3x2xf32>) -> tensor<6xf32> {
  %patches = vt.neg %x : tensor<3x2xf32>
  %y = vt.spread %patches at affine_map<(i, k) -> (i * 2 + k)> : tensor<3x2xf32> to tensor<6xf32>
  return %y : tensor<6xf32>
}
