// Follows the batch from the `vt.batch` markers through a graph.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

/// Where a tensor holds the rows of the batch.
struct Rows {
  int64_t axis;
  /// The batch size. It divides the size of `axis`: a reshape may merge later axes into it.
  int64_t count;
  /// The number of rows that are not padding, as an i32 scalar.
  mlir::Value live;
};

/// A batch of one row is not followed: it has no padding, and no rows that could interact.
class BatchAnalysis {
public:
  explicit BatchAnalysis(mlir::Block &graph);

  std::optional<Rows> rowsOf(mlir::Value tensor) const { return rowsByTensor.lookup(tensor); }

  /// The rows that a sum combines, unless its `live` already bounds them. Their `axis` counts among
  /// the op's reduced loops.
  std::optional<Rows> unboundedRows(mlir::Operation *op) const { return unbounded.lookup(op); }

  /// How `op` mixes rows in a way that no `live` operand could express, or nothing.
  std::optional<llvm::StringRef> conflictAt(mlir::Operation *op) const {
    return conflicts.lookup(op);
  }

private:
  void visit(mlir::Operation *op);
  void visitIndexed(IndexedOp op);
  void visitScan(ScanOp op);
  /// Records a conflict if both have rows, but along different axes.
  std::optional<Rows> join(mlir::Operation *op, std::optional<Rows> a, std::optional<Rows> b);

  llvm::DenseMap<mlir::Value, std::optional<Rows>> rowsByTensor;
  llvm::DenseMap<mlir::Operation *, std::optional<Rows>> unbounded;
  llvm::DenseMap<mlir::Operation *, std::optional<llvm::StringRef>> conflicts;
};

/// `value` as it is seen in `block`. Each scan on the way captures it.
mlir::Value captureIn(mlir::Block *block, mlir::Value value);
/// `rows.live` as it is seen at the builder's place.
mlir::Value liveAt(GraphBuilder &builder, const Rows &rows);

/// `tensor` where its index along `axis` is below `live`, and zero or false elsewhere.
mlir::Value zeroBeyond(GraphBuilder &builder, mlir::Value tensor, int64_t axis, mlir::Value live);

} // namespace voltaic::vt
