// Reshapes an optimised module to the program's limits, as a back end would run it.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/Card.h"
#include "compiler/tiling/Budget.h"
#include "schema/manifest_generated.h"

namespace voltaic::pipeline {

// Each of these reports an error if it fails.

/// For `--ranks`. This changes the entries, so it comes before any back end.
mlir::FailureOr<tiling::Strategies> shareTraining(mlir::ModuleOp module,
                                                  const schema::ProgramT &program);

mlir::FailureOr<tiling::Strategies>
fitForCpu(mlir::ModuleOp module, const schema::ProgramT &program, const schedule::Target &target);
/// The card's `freeBytes`, unless they are 0, are the budget of a program that has none.
mlir::FailureOr<tiling::Strategies>
fitForGpu(mlir::ModuleOp module, const schema::ProgramT &program, const cuda::Card &card);

/// `Variant.spare_bytes` for a module that `fitForCpu` has passed, once it is planned.
uint64_t spareBytesOf(mlir::ModuleOp planned, const schema::ProgramT &program);

} // namespace voltaic::pipeline
