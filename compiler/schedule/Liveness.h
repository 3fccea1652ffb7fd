// Liveness analysis: the last op of a block that needs each tensor's memory.
#pragma once

#include "compiler/schedule/Ports.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::schedule {

class Liveness {
public:
  /// The use of an alias counts as a use of its `aliasRootOf` instead.
  explicit Liveness(mlir::Block &block) {
    for (mlir::Operation &op : block)
      for (mlir::Value tensor : touchedBy(op))
        lastUses[tensor] = &op;
  }

  mlir::Operation *lastUseOf(mlir::Value tensor) const { return lastUses.at(tensor); }
  bool isLiveOut(mlir::Value tensor) const {
    mlir::Operation *last = lastUseOf(tensor);
    // The end of a region also reads its guards, which stay inside.
    return llvm::isa<vt::RegionYieldOp>(last) ? vt::yieldedAs(tensor) != nullptr
                                              : last == tensor.getParentBlock()->getTerminator();
  }
  /// The tensors that are dead once `op` has run.
  llvm::SmallSetVector<mlir::Value, 8> killedBy(mlir::Operation &op) const {
    llvm::SmallSetVector<mlir::Value, 8> killed = touchedBy(op);
    killed.remove_if([&](mlir::Value tensor) { return lastUseOf(tensor) != &op; });
    return killed;
  }

private:
  /// The body of a region also reads tensors from outside, which outlive it.
  static llvm::SmallSetVector<mlir::Value, 8> touchedBy(mlir::Operation &op) {
    llvm::SmallSetVector<mlir::Value, 8> all = vt::tensorsReadBy(&op), own;
    all.insert_range(op.getResults());
    for (mlir::Value tensor : all)
      if (tensor = aliasRootOf(tensor); tensor.getParentBlock() == op.getBlock())
        own.insert(tensor);
    return own;
  }

  llvm::DenseMap<mlir::Value, mlir::Operation *> lastUses;
};

} // namespace voltaic::schedule
