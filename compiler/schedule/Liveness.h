// Liveness analysis: the last op of a block that needs each tensor's memory.
#pragma once

#include "compiler/schedule/Ports.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::schedule {

class Liveness {
public:
  /// With `followsAliases`, the use of an alias counts as a use of its `aliasRootOf` instead.
  explicit Liveness(mlir::Block &block, bool followsAliases = true)
      : followsAliases(followsAliases) {
    for (mlir::Operation &op : block)
      for (mlir::Value tensor : llvm::concat<mlir::Value>(op.getOperands(), op.getResults()))
        lastUses[followsAliases ? aliasRootOf(tensor) : tensor] = &op;
  }

  mlir::Operation *lastUseOf(mlir::Value tensor) const { return lastUses.at(tensor); }
  bool isLiveOut(mlir::Value tensor) const {
    return lastUseOf(tensor) == tensor.getParentBlock()->getTerminator();
  }
  /// The tensors that are dead once `op` has run.
  llvm::SmallSetVector<mlir::Value, 8> killedBy(mlir::Operation &op) const {
    llvm::SmallSetVector<mlir::Value, 8> killed;
    for (mlir::Value tensor : llvm::concat<mlir::Value>(op.getOperands(), op.getResults()))
      if (tensor = followsAliases ? aliasRootOf(tensor) : tensor; lastUseOf(tensor) == &op)
        killed.insert(tensor);
    return killed;
  }

private:
  bool followsAliases;
  llvm::DenseMap<mlir::Value, mlir::Operation *> lastUses;
};

} // namespace voltaic::schedule
