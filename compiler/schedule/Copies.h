// Builds the groups that copy a tensor to another layout or place, and folds those of weights.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::schedule {

/// Builds a group that copies `source` into `type`, which may have another layout.
mlir::Value buildCopy(mlir::OpBuilder &builder, mlir::Value source, mlir::RankedTensorType type);

/// The constant weight that `tensor` is, looking through the captures of scans. It may be null.
vt::ConstantOp weightBehind(mlir::Value tensor);
/// Constant-folds the groups that only rearrange a weight, which would otherwise run in each call.
void foldWeightCopies(mlir::func::FuncOp function);

} // namespace voltaic::schedule
