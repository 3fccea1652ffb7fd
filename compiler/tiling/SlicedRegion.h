// The ops that treat the slices of an axis independently, and the places where all the slices are
// needed at once.
#pragma once

#include "compiler/ir/Entries.h"
#include "compiler/tiling/Sum.h"

namespace voltaic::tiling {

/// A use that needs all the slices of its tensor, which lie along `axis`.
struct Barrier {
  mlir::OpOperand *use;
  int64_t axis;
};

struct SlicedRegion {
  /// The number of slices.
  int64_t count;
  /// The ops that may be repeated for each chunk.
  OpSet ops = {};
  /// The sums over the slices. Each can take its terms chunk by chunk, or stand behind barriers.
  std::vector<Sum> sums = {};
  std::vector<Barrier> barriers = {};

  /// Moves `barrier` up through its views, to the smallest tensor. Nothing if the region does not
  /// compute that. With `detaches`, the barrier gets its own copies of the views on the way.
  std::optional<Barrier> sourceOf(Barrier barrier, bool detaches) const;
  /// Puts barriers before each sum that `runsOnce` after the chunks, and then moves all barriers to
  /// their sources.
  void settle(llvm::function_ref<bool(const Sum &)> runsOnce);
  /// How many elements the barriers before `sum` would keep.
  int64_t elementsBefore(const Sum &sum) const;
};

/// The rows of the entry's batch, or 0 if it has none.
int64_t batchRowsOf(mlir::func::FuncOp entry);
/// The rows of the batch must not interact. Scans that sum over them are rewritten first.
SlicedRegion findBatchRegion(mlir::func::FuncOp entry);

/// The axes of `vmap` that something in `entry` still runs along, in program order.
llvm::SmallVector<vt::MappedAxisAttr> findMappedAxes(mlir::func::FuncOp entry);
SlicedRegion findMappedRegion(mlir::Block &block, vt::MappedAxisAttr axis);

} // namespace voltaic::tiling
