// Computes a convolution's image straight into its padding, instead of storing and then copying it.
#pragma once

#include "compiler/ir/Indices.h"

#include <mlir/IR/Block.h>

namespace voltaic::schedule {

/// Whether each of `indices` is a constant plus at most one loop of its own.
bool isShift(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<int64_t> sizes);

/// Rewrites each elementwise kernel whose only result is padded for a convolution. Whatever else
/// reads that result then reads the inside of the padded tensor. It leaves dead ops behind.
void padProducers(mlir::Block &block);

} // namespace voltaic::schedule
