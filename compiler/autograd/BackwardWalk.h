// Reverse-mode differentiation: the walk that applies the rules.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

class BackwardWalk {
public:
  /// Backward ops go to the builder's place.
  BackwardWalk(GraphBuilder &builder, mlir::ValueRange inputs);

  void seed(mlir::Value output, mlir::Value gradient);
  /// Walks back through `forward`, which holds all that lies between the inputs and the outputs.
  mlir::LogicalResult run(llvm::iterator_range<mlir::Block::iterator> forward);

  /// What each use of `x` adds to its gradient, in program order.
  llvm::SmallVector<mlir::Value> termsOf(mlir::Value x) const;
  /// Their sum, or null for zero.
  mlir::Value total(mlir::Value x);
  /// Swaps in the scans that also save what their backward pass needs. Ends the walk.
  void replaceScans();

private:
  mlir::LogicalResult visit(mlir::Operation *op);
  mlir::LogicalResult visitScan(ScanOp scan);
  bool passesWindow(ContractOp op, unsigned operand, mlir::Value dy);

  GraphBuilder &builder;
  llvm::DenseSet<mlir::Value> inputs;
  llvm::DenseSet<mlir::Value> active;
  /// In the order of arrival, which is the reverse of program order.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> contributions;
  llvm::SmallVector<std::pair<ScanOp, ScanOp>> replacements;
};

} // namespace voltaic::vt
