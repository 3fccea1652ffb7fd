// The steps from a fused and scheduled module to the GPU's kernels, in the order in which they run.
#pragma once

#include "compiler/target/cuda/Card.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// A task for each group. The independent turns of a scan become one more loop of each of its
/// groups.
void collectStages(mlir::ModuleOp module, Program &program, const Card &card);

/// Marks the contractions that get tiles, and cuts in two those, and the maxima, that have too few
/// results to fill the card.
void splitSums(Program &program, const Card &card);

/// Joins stages that hand each other data only within a row, as those of a softmax or a norm do.
void fuseRows(Program &program, const Card &card);

/// Puts what lives and dies in one kernel into its shared memory, and the rest into the arena.
void placeBuffers(Program &program, const Card &card);

} // namespace voltaic::cuda
