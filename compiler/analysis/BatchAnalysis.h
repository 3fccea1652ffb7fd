// Follows the batch from the `vt.batch` markers through a graph.
#pragma once

#include "compiler/ir/GraphBuilder.h"

#include <string>

namespace voltaic::vt {

/// Where a tensor holds the rows of the batch.
struct Rows {
  int64_t axis;
  /// The batch size. It divides the size of `axis`: a reshape may merge later axes into it.
  int64_t count;
  /// How many of the rows are real.
  mlir::Value live;
};

/// A batch of one row is not followed: it has no padding, and no rows that could interact.
class BatchAnalysis {
public:
  explicit BatchAnalysis(mlir::Block &graph);

  std::optional<Rows> rowsOf(mlir::Value tensor) const;

  /// The rows that a reduction or contraction combines, if they are not yet bounded by its `live`.
  /// Their `axis` is one of the input's or the updates' axes, or of the contraction's loops.
  std::optional<Rows> unboundedRows(mlir::Operation *op) const;

  /// How `op` mixes rows in a way that no `live` operand could express, or nothing.
  std::optional<llvm::StringRef> conflictAt(mlir::Operation *op) const;

private:
  void visit(mlir::Operation *op);
  void visitElementwise(mlir::Operation *op);
  void visitReshape(ReshapeOp op, Rows rows);
  void visitWindow(mlir::Operation *op, mlir::AffineMap map, Rows rows);
  void visitGather(GatherOp op);
  void visitScatter(ScatterAddOp op);
  void visitScan(ScanOp op);
  void visitReduce(ReduceOp op, Rows rows);
  void visitContract(ContractOp op);
  std::optional<Rows> join(mlir::Operation *op, std::optional<Rows> a, std::optional<Rows> b);

  llvm::DenseMap<mlir::Value, Rows> rowsByTensor;
  llvm::DenseMap<mlir::Operation *, Rows> unbounded;
  llvm::DenseMap<mlir::Operation *, llvm::StringRef> conflicts;
};

/// The count of live rows, captured by as many scans as lie around the builder's place.
mlir::Value liveAt(GraphBuilder &builder, const Rows &rows);

/// `tensor` where its index along `axis` is below `live`, and zero or false elsewhere.
mlir::Value zeroBeyond(GraphBuilder &builder, mlir::Value tensor, int64_t axis, mlir::Value live);

/// The permutation of `rank` axes that moves `from` to the earlier place `to`.
Shape movingAxis(int64_t rank, int64_t from, int64_t to);

} // namespace voltaic::vt
