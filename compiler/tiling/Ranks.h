// Shards a training step among processes, for data parallelism. No bit of any result changes.
#pragma once

#include "compiler/schedule/AxisStrategy.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::tiling {

/// Moves the ops on rows to a new entry, the step's shard, which each rank runs on its own rows.
/// `entry` keeps the update, which every rank runs on the results of all shards. Reports an error
/// if the batch cannot be sharded.
mlir::FailureOr<schedule::AxisStrategy> shardAmongRanks(mlir::func::FuncOp entry, int64_t ranks);

/// Whether the last rank still gets some of the rows.
bool leavesRowsForAll(int64_t rows, int64_t ranks);

} // namespace voltaic::tiling
