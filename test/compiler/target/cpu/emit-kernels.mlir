// RUN: voltaic-opt %s --vt-fuse --vt-choose-layouts=target=aarch64 --vt-schedule --vt-plan-memory \
// RUN:   --vt-emit-kernels=target=aarch64 | FileCheck %s --implicit-check-not vt.group

// A bool constant is widened to the size that its DType has in memory, and both entries launch the
// same kernel.
// CHECK:     llvm.func hidden @aarch64.entry0
// CHECK:       llvm.mlir.addressof @map_4.0
// CHECK:     llvm.func internal @map_4.0
// CHECK:       arith.select {{.*}} : vector<4xi1>, vector<4xf32>
// CHECK:     llvm.mlir.global internal constant {{.*}}dense<[1, 0, 0, 1]> : tensor<4xi32>
// CHECK:     llvm.func hidden @aarch64.entry1
// CHECK:       llvm.mlir.addressof @map_4.0
// CHECK-NOT: llvm.func
!v = tensor<4xf32>
func.func @first(%x: !v, %y: !v) -> !v {
  %mask = vt.constant dense<[true, false, false, true]> : tensor<4xi1>
  %chosen = vt.select %mask, %x, %y : !v
  return %chosen : !v
}
func.func @second(%mask: tensor<4xi1>, %x: !v, %y: !v) -> !v {
  %chosen = vt.select %mask, %x, %y : !v
  return %chosen : !v
}
