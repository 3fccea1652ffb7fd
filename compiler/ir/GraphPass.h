// What the passes over graphs have in common.
#pragma once

#include "compiler/ir/Scan.h"

#include <mlir/Pass/Pass.h>

namespace voltaic::vt {

/// A module pass that calls `Derived::runOnGraph` on the body of each function, until one fails.
/// `Derived` also gives its `kName` and `kSummary`.
template <typename Derived>
class GraphPass : public mlir::PassWrapper<Derived, mlir::OperationPass<mlir::ModuleOp>> {
  llvm::StringRef getArgument() const final { return Derived::kName; }
  llvm::StringRef getName() const final { return Derived::kName; }
  llvm::StringRef getDescription() const final { return Derived::kSummary; }

  void runOnOperation() final {
    for (auto function : this->getOperation().template getOps<mlir::func::FuncOp>())
      if (!function.isExternal() && failed(Derived::runOnGraph(function.front())))
        return this->signalPassFailure();
  }
};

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

/// For passes that would change a derivative.
inline mlir::LogicalResult requireDifferentiated(mlir::Block &graph) {
  auto pending = graph.getOps<GradOp>();
  if (pending.empty())
    return mlir::success();
  return (*pending.begin()).emitOpError("must first be expanded by `vt-differentiate`");
}

} // namespace voltaic::vt
