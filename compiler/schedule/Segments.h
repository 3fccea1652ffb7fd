// Turns a scatter-add into a stable sort of its ids and a sum over each run of equal ids, so that
// its time is linear in its ids and its results.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::schedule {

/// Ids in ascending order, and the place that each had before. Equal ids keep their order.
struct SortedIds {
  mlir::Value ids;
  mlir::Value places;
};

/// The number of ids in each of the scatter's lists, of which it has one unless it shares axes.
int64_t countIds(vt::ScatterAddOp scatter);

/// The scatter's ids, with their places on one axis. An id that does not count, such as one of a
/// padded row, becomes the number of entries, and so is sorted last.
mlir::Value idsThatCount(vt::GraphBuilder &b, vt::ScatterAddOp scatter);

/// Sorts ids from 0 to `entries` inclusive.
SortedIds sortIds(vt::GraphBuilder &builder, mlir::Value ids, int64_t entries);
/// Sorts the `idsThatCount` of scatters with equally many entries, joined in the order given.
SortedIds sortIds(vt::GraphBuilder &builder, llvm::ArrayRef<vt::ScatterAddOp> scatters);

/// Is true at the first element of each run of equal elements of `list`.
mlir::Value markRunStarts(vt::GraphBuilder &b, mlir::Value list);

/// Moves out of their scans the scatter-adds that are only summed over the iterations.
void hoistScatters(mlir::Block &graph);

/// Replaces the sorts and puts of a fused block by groups, and gives each sweep its condition.
void planTableKernels(mlir::Block &block);

} // namespace voltaic::schedule
