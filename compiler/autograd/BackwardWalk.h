// Reverse-mode differentiation: the walk that applies each op's vector-Jacobian product (VJP).
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

class BackwardWalk {
public:
  /// Differentiates with respect to `inputs`. The new ops go to the builder's insertion point.
  BackwardWalk(GraphBuilder &builder, mlir::ValueRange inputs);

  void seed(mlir::Value output, mlir::Value gradient);
  /// Walks back through `forward`, which holds all that lies between the inputs and the outputs.
  mlir::LogicalResult run(llvm::iterator_range<mlir::Block::iterator> forward);

  /// What each use of `x` adds to its gradient, in program order.
  llvm::SmallVector<mlir::Value> termsOf(mlir::Value x) const;
  /// The sum of those terms, or null if the gradient is zero.
  mlir::Value total(mlir::Value x);
  /// Replaces each forward scan with one that also saves what its gradient needs. This ends the
  /// walk.
  void replaceScans();

private:
  mlir::LogicalResult visit(mlir::Operation *op);
  mlir::LogicalResult visitScan(ScanOp scan);
  bool visitConvolution(ContractOp op, unsigned operand, mlir::Value dy);

  GraphBuilder &builder;
  llvm::DenseSet<mlir::Value> inputs;
  /// The f32 values that depend on an input.
  llvm::DenseSet<mlir::Value> active;
  /// The terms of each gradient as they arrive, which is the reverse of program order.
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> contributions;
  llvm::SmallVector<std::pair<ScanOp, ScanOp>> replacements;
};

} // namespace voltaic::vt
