// Which pieces of its operands an op needs for a piece of its result.
//
// An axis holds `count` cases, such as the rows of a batch, if its size is a multiple of that: a
// reshape may have merged later axes into it. A piece is a run of cases.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::tiling {

/// For an operand of which every piece needs all.
inline constexpr int64_t kWhole = -1;

/// For each operand, the axis that holds the same cases as `axis` of `result`, or `kWhole`. Nothing
/// if a piece of the result cannot be computed by the same op from pieces.
std::optional<vt::Shape> linksOf(mlir::OpResult result, int64_t axis, int64_t count);

inline bool isView(mlir::Operation *op) {
  return llvm::isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp, vt::WindowOp>(op);
}

} // namespace voltaic::tiling
