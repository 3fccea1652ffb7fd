// Whether one computation can serve for all the equal rows of a batch.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

#include <optional>

namespace voltaic::vt {

/// On an entry point for which `findRowDifference` finds nothing.
inline constexpr llvm::StringLiteral kRowsAlikeAttr = "vt.rows_alike";

/// Why equal rows may get unequal results.
struct RowDifference {
  mlir::Location where;
  /// Completes "this ...".
  llvm::StringRef how;
};

/// Looks at the predictions, the loss and the metrics of an entry point that is not yet
/// differentiated. Its rows must not interact, unless it has lost its `vt.batch` markers for that.
std::optional<RowDifference> findRowDifference(mlir::func::FuncOp entry);

/// The same for an entry that changes no state, whose metrics must also be sums of their rows'
/// terms.
std::optional<RowDifference> findObstacleToSharing(mlir::func::FuncOp entry);

/// Marks each entry that has no such obstacle, and makes it return the terms of its metrics too.
std::unique_ptr<mlir::Pass> createShareEqualRowsPass();

} // namespace voltaic::vt
