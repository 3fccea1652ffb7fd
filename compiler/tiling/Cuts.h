// Where work that treats the cases of an axis one by one ends, and all of them are needed at once.
#pragma once

#include "compiler/ir/Entries.h"
#include "compiler/ir/Origins.h"
#include "compiler/tiling/Sum.h"

namespace voltaic::tiling {

/// An operand that is needed whole, and the axis that holds its cases.
struct Cut {
  mlir::OpOperand *use;
  int64_t axis;
};

struct Work {
  int64_t count;
  /// The ops that may be repeated for each run of cases.
  OpSet ops = {};
  /// Each of these can take its terms run by run, or else be `cutBefore`.
  std::vector<Sum> sums = {};
  std::vector<Cut> cuts = {};

  /// Moves `cut` up through its views, to the smallest tensor. Nothing if that is not computed
  /// here. With `detaches`, the views on the way become the cut's own.
  std::optional<Cut> sourceOf(Cut cut, bool detaches) const;
  /// Keeps the operands of `sum` for all cases, so that it can run as it is.
  void cutBefore(const Sum &sum);
  /// Does that for the sums that `runsOnce`, and moves all cuts to their sources.
  void settle(llvm::function_ref<bool(const Sum &)> runsOnce);
  int64_t elementsBefore(const Sum &sum) const;
};

/// The rows of the entry's batch, or 0 if it has none.
int64_t batchRowsOf(mlir::func::FuncOp entry);
/// The rows of the batch must not interact. This rewrites scans that sum over them.
Work findBatchWork(mlir::func::FuncOp entry);

/// Takes each sum over the batch out of the scans in `block`, so that they treat rows one by one.
void hoistBatchSums(mlir::Block &block);

/// The axes of `vmap` that something in `entry` still runs along, in program order.
llvm::SmallVector<vt::MappedAxis> mappedAxesOf(mlir::func::FuncOp entry);
Work findMappedWork(mlir::Block &block, const vt::MappedAxis &axis);

} // namespace voltaic::tiling
