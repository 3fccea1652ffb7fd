// Shares a training step among processes. No bit of any result changes.
#pragma once

#include "compiler/schedule/AxisStrategy.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::tiling {

/// Moves the work on rows to a new entry, the step's shard, which each rank runs on its own rows.
/// `entry` keeps the update, which all run on what the shares gave. Reports an error if the batch
/// cannot be shared.
mlir::FailureOr<schedule::AxisStrategy> shareAmongRanks(mlir::func::FuncOp entry, int64_t ranks);

/// Whether the last rank still gets some of the rows.
bool leavesRowsForAll(int64_t rows, int64_t ranks);

} // namespace voltaic::tiling
