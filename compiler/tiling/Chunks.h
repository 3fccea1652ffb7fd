// Runs an axis of an entry a few cases at a time, in a scan. No bit of any result changes.
#pragma once

#include "compiler/ir/Origins.h"

namespace voltaic::tiling {

/// `rows` is less than the batch, whose rows must not interact.
void chunkBatch(mlir::func::FuncOp entry, int64_t rows);

/// What a gradient needs of the forward pass is computed again, in the gradient's own scan.
void chunkMapped(mlir::func::FuncOp entry, const vt::MappedAxis &axis, int64_t cases);

} // namespace voltaic::tiling
