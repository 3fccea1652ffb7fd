// The steps from a fused and scheduled module to the GPU's kernels, in the order in which they run.
#pragma once

#include "compiler/target/cuda/GpuTarget.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// Runs the steps below.
void buildProgram(mlir::ModuleOp module, Program &program, const GpuTarget &gpu);

/// Makes a task of each group. A parallel scan becomes one more loop of each group in its body.
void buildNests(mlir::ModuleOp module, Program &program, const GpuTarget &gpu);

/// Marks the contractions that are GEMMs. A GEMM or a maximum with too few results to fill the GPU
/// is split along its reduction, and a second kernel combines the partial results.
void applySplitK(Program &program, const GpuTarget &gpu);

/// Joins nests that hand each other data only within a row, as those of a softmax or a norm do.
void fuseRows(Program &program, const GpuTarget &gpu);

/// Puts what lives and dies in one kernel into its shared memory, and the rest into the arena.
void placeBuffers(Program &program, const GpuTarget &gpu);

} // namespace voltaic::cuda
