// Which chunks of its operands an op needs for a chunk of its result. A chunk is a run of the
// slices of an axis, which IterationSpace.h defines.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::tiling {

using vt::kInvariant;

/// For each operand, the axis that holds the same slices as `axis` of `result`, or `kInvariant`.
/// Nothing if the `Slicer` cannot compute a chunk of the result from chunks of the operands.
std::optional<vt::Shape> operandAxesOf(mlir::OpResult result, int64_t axis, int64_t count);

inline bool isView(mlir::Operation *op) {
  return llvm::isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp, vt::WindowOp>(op);
}

} // namespace voltaic::tiling
