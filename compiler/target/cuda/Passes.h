// The steps from a planned module to the GPU's kernels, in the order in which they run.
#pragma once

#include "compiler/target/cuda/GpuTarget.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// Runs the steps below.
void buildProgram(mlir::ModuleOp module, Program &program, const GpuTarget &gpu);

/// Makes a kernel of each parallel region and of each group outside one, and a loop of launches of
/// each scan and each serial region around those.
void buildNests(mlir::ModuleOp module, Program &program);

/// A GEMM or a maximum that has a kernel to itself, and too few results to fill the GPU, is split
/// along its reduction. A second kernel combines the partial results.
void applySplitK(Program &program, const GpuTarget &gpu);

/// Lets each large kernel begin where the one before it ended, which is what the cache still holds.
void alternateDirections(Program &program, const GpuTarget &gpu);

/// Gives the temporaries that are not in shared memory their offsets in the arena.
void placeBuffers(Program &program);

/// Gives the tiles of a fused kernel their offsets in shared memory, and sets its `tileBytes`.
/// Returns the buffers that do not fit below `limit`, which are no longer shared.
llvm::SmallVector<Buffer *> placeTiles(Task &kernel, int64_t limit = INT64_MAX);

/// The estimated time of `kernel`, or of its two halves if split-K pays. Without `dramBytes`, they
/// follow from the kernel's own working set.
double estimateCycles(const Task &kernel, const GpuTarget &gpu,
                      std::optional<double> dramBytes = {});

} // namespace voltaic::cuda
