// Fits an optimised module into the program's memory budget, by asking a back end what each
// candidate would take.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/GpuTarget.h"
#include "compiler/tiling/Budget.h"
#include "schema/manifest_generated.h"

namespace voltaic::pipeline {

// Each of these reports an error if it fails.

/// Divides each training step into a shard and an update for `--ranks`. It adds entries, so it must
/// run before any back end.
mlir::FailureOr<tiling::Strategies> shardTraining(mlir::ModuleOp module,
                                                  const schema::ProgramT &program);

mlir::FailureOr<tiling::Strategies> applyCpuBudget(mlir::ModuleOp module,
                                                   const schema::ProgramT &program,
                                                   const schedule::Target &target);
/// A program without a budget of its own is fitted into the GPU's free memory, if that is known.
mlir::FailureOr<tiling::Strategies> applyGpuBudget(mlir::ModuleOp module,
                                                   const schema::ProgramT &program,
                                                   const cuda::GpuTarget &gpuTarget);

/// What the budget leaves over once the module is planned, for the manifest's `spare_bytes`.
uint64_t spareBytesOf(mlir::ModuleOp planned, const schema::ProgramT &program);

} // namespace voltaic::pipeline
