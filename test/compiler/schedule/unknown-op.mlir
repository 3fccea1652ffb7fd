// An op that fusion does not know must not be skipped, which would leave its result unwritten.
// RUN: voltaic-opt %s --vt-fuse --verify-diagnostics

func.func @foreign_op(%x: tensor<3xf32>) -> tensor<3xf32> {
  // expected-error @+1 {{must be expanded before fusion}}
  %y = arith.negf %x : tensor<3xf32>
  return %y : tensor<3xf32>
}
