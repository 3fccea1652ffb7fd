// Helpers that the passes over graphs share.
#pragma once

#include "compiler/ir/Scan.h"

namespace voltaic::vt {

/// Every op with a result is pure, so one backward sweep finds all that no result depends on.
inline void eraseDeadOps(mlir::Block &graph) {
  for (mlir::Operation &op : llvm::make_early_inc_range(llvm::reverse(graph))) {
    if (op.use_empty() && op.getNumResults() > 0)
      op.erase();
    else if (auto scan = llvm::dyn_cast<ScanOp>(op))
      pruneScan(scan);
  }
}

/// Calls `visit` on the body of each scan in `graph`, from the inside out, and then on `graph`.
inline mlir::LogicalResult
forEachBlock(mlir::Block &graph, llvm::function_ref<mlir::LogicalResult(mlir::Block &)> visit) {
  for (ScanOp scan : graph.getOps<ScanOp>())
    if (failed(forEachBlock(scan.getBody().front(), visit)))
      return mlir::failure();
  return visit(graph);
}

/// Reports an error if `graph` still has a `vt.grad`. Passes that would change a derivative call
/// it.
inline mlir::LogicalResult requireDifferentiated(mlir::Block &graph) {
  auto pending = graph.getOps<GradOp>();
  if (pending.empty())
    return mlir::success();
  return (*pending.begin()).emitOpError("must first be expanded by `vt-differentiate`");
}

} // namespace voltaic::vt
