// The base class of the passes that treat the graph of each function alone.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

namespace voltaic::vt {

/// Unlike a nested function pass, it stops at the first failure. Entry points are traced from one
/// model, so a mistake in the script would otherwise be reported once for each of them.
class PerGraphPass : public mlir::OperationPass<mlir::ModuleOp> {
protected:
  using OperationPass::OperationPass;
  virtual mlir::LogicalResult runOnGraph(mlir::Block &graph) = 0;

  void runOnOperation() final {
    for (auto function : getOperation().getOps<mlir::func::FuncOp>())
      if (!function.isExternal() && failed(runOnGraph(function.front())))
        return signalPassFailure();
  }
};

} // namespace voltaic::vt
