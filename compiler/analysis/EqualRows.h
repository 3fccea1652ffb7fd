// Decides whether one computation can serve for all the equal rows of a batch.
#pragma once

#include "compiler/ir/Entries.h"

namespace voltaic::vt {

/// Finds an op that may give equal rows different predictions, losses or metrics. The entry is not
/// yet differentiated. If its rows interact, it must have lost its `vt.batch` markers.
std::optional<Cause> findRowDifference(mlir::func::FuncOp entry);

/// Also requires that the entry changes no state, and that each metric is a sum over the rows.
std::optional<Cause> findObstacleToSharing(mlir::func::FuncOp entry);

/// What a metric's sum or weight adds up: a tensor with the batch first or, for a weight that
/// counts the live rows' elements, the scalar number of those in a row. Null for a `record`.
mlir::Value termsOfMetric(mlir::Value total);

} // namespace voltaic::vt
