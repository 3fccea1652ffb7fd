// The last rewrites of an entry that takes a batch, which depend on how its rows flow through it.
#pragma once

#include "compiler/ir/Entries.h"
#include "compiler/ir/Ops.h"

namespace voltaic::step {

/// Reduces the result of each check to one flag for each row or, if it has no rows, to a scalar.
void reduceChecks(mlir::func::FuncOp entry);

/// If rows interact only in the results `records`, makes those count for full batches alone, so
/// that recording does not keep the step from being padded. Returns whether it did.
bool isolateRecords(mlir::func::FuncOp entry, llvm::ArrayRef<unsigned> records, int64_t rows);

/// Makes the entry take exactly `rows` real rows, with no padding, as it must if they interact.
void takeWholeBatches(mlir::func::FuncOp entry, int64_t rows,
                      const std::optional<vt::Cause> &interaction = std::nullopt);

/// Gives the padding a gradient of zero, for a step whose backward pass cannot stop at the live
/// rows.
void maskPadding(mlir::func::FuncOp step);

} // namespace voltaic::step
