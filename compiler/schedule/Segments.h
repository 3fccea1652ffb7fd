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

/// Sorts the ids of scatters with equally many entries, joined in the order given. An id that does
/// not count, such as one of a padded row, becomes the number of entries, and so comes last.
SortedIds sortIds(vt::GraphBuilder &builder, llvm::ArrayRef<vt::ScatterAddOp> scatters);

/// Replaces the sorts and puts of a fused block by groups, and gives each sweep its condition.
void planTableKernels(mlir::Block &block);

} // namespace voltaic::schedule
