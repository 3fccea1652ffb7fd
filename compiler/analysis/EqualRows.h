// Whether one computation can serve for all the equal rows of a batch.
#pragma once

#include "compiler/ir/Entries.h"

#include <mlir/Pass/Pass.h>

#include <optional>

namespace voltaic::vt {

/// Looks at the predictions, the loss and the metrics of an entry point that is not yet
/// differentiated. Its rows must not interact, unless it has lost its `vt.batch` markers for that.
std::optional<Cause> findRowDifference(mlir::func::FuncOp entry);

/// The same for an entry that changes no state, whose metrics must also be sums of their rows'
/// terms.
std::optional<Cause> findObstacleToSharing(mlir::func::FuncOp entry);

/// Marks each entry that has no such obstacle, and makes it return the terms of its metrics too.
std::unique_ptr<mlir::Pass> createShareEqualRowsPass();

} // namespace voltaic::vt
