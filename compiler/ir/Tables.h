// What the back ends need to know of the groups that sort ids, sum segments and update tables.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::vt {

/// Whether such a group's kernel computes its own positions in all its tensors, which are dense.
inline bool addressesLists(GroupKind kind) {
  return kind == GroupKind::CountDigits || kind == GroupKind::SortByDigit || kind == GroupKind::Put;
}

/// Whether the group is a map that is skipped while its `live` is 0.
inline bool isSweep(GroupOp group) { return group.getKind() == GroupKind::Map && group.getLive(); }

/// The put that takes over the memory of `tensor`, or null.
inline GroupOp putInto(mlir::Value tensor) {
  auto user =
      llvm::dyn_cast_if_present<GroupOp>(tensor.hasOneUse() ? *tensor.user_begin() : nullptr);
  return user && user.getKind() == GroupKind::Put && user.getInputs().front() == tensor ? user
                                                                                        : nullptr;
}

/// Whether the group is a `scatter` that was made of a `vt.segment_sum`.
inline bool sumsSegments(GroupOp group) {
  return group.getKind() == GroupKind::Scatter &&
         group.getPrologue().front().back().getNumOperands() == SegmentSumOp::kTermOperands;
}

/// The positions of such a group's lists among its terms. Equal lists are one term.
struct SegmentLists {
  explicit SegmentLists(GroupOp group)
      : segments(termAt(group, 1)), sources(termAt(group, 2)), places(termAt(group, 3)),
        length(shapeOf(group.getTerms()[segments]).back()),
        hasHeads(elementOf(group.getTerms()[segments]).isInteger(1)) {}

  size_t segments, sources, places;
  int64_t length;
  /// Whether `segments` is bool.
  bool hasHeads;

private:
  static size_t termAt(GroupOp group, unsigned yielded) {
    mlir::Value element = group.getPrologue().front().back().getOperand(yielded);
    return llvm::cast<mlir::BlockArgument>(element).getArgNumber();
  }
};

} // namespace voltaic::vt
