// Builds a `vt.scan` from ordinary ops, and takes one apart again.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

/// The ops that `values` need, in program order. The search ends at values for which `stops` holds.
llvm::SmallVector<mlir::Operation *> findProducers(mlir::ValueRange values,
                                                   llvm::function_ref<bool(mlir::Value)> stops);
/// The ops that depend on any of `values`.
llvm::DenseSet<mlir::Operation *> findDependents(mlir::ValueRange values);

/// A loop whose body still lies among the ops of the enclosing block. `carried` and `items` are
/// placeholders: any values, such as block arguments, that stand for nothing else.
struct OpenScan {
  int64_t length = 0;
  bool reverse = false;
  /// These have an element for each carried value.
  llvm::SmallVector<mlir::Value> initial, carried, next;
  /// These have an element for each sequence.
  llvm::SmallVector<mlir::Value> sequences, items;
  llvm::SmallVector<mlir::Value> outputs;
};

/// Copies the ops that depend on a placeholder into a new scan, which captures all else that they
/// read. The originals stay behind, and must not be used again.
ScanOp closeScan(GraphBuilder &builder, const OpenScan &open);

/// Copies the body of `scan` to the builder's place, with `placeholder` ops for its arguments.
OpenScan openScan(GraphBuilder &builder, ScanOp scan);

/// A value that stands for another. It must have no uses left when the pass ends.
mlir::Value placeholder(GraphBuilder &builder, mlir::Type type);

/// The argument through which the body of `scan` sees `outside`. It is added if it is missing.
mlir::Value capture(ScanOp scan, mlir::Value outside);

/// Removes the results that nothing uses, and the operands that only they need.
void pruneScan(ScanOp scan);

} // namespace voltaic::vt
