// Runs an axis of an entry in a scan, one chunk at a time. No bit of any result changes.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/PerGraphPass.h"

namespace voltaic::tiling {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tiling/Passes.h.inc"

/// Takes the batch in micro-batches of `rows`. The batch must be larger, and its rows independent.
void chunkBatch(mlir::func::FuncOp entry, int64_t rows);

/// Takes an axis of `vmap` in chunks of `slices`. A gradient gets a scan of its own, which
/// rematerializes what it needs of the forward pass.
void chunkMapped(mlir::func::FuncOp entry, vt::MappedAxisAttr axis, int64_t slices);

} // namespace voltaic::tiling
