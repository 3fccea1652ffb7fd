// The steps of `plan` that are the GPU's own, in the order in which they run. Each keeps every bit.
#pragma once

#include "compiler/schedule/Regions.h"
#include "compiler/target/cuda/GpuTarget.h"

namespace voltaic::cuda {

/// Prepares the graph so that one launch can serve many iterations of any scan without a carry.
void vectorizeScans(mlir::func::FuncOp function, const GpuTarget &gpu);

/// Lets other groups write what the body of a function or a scan only copies to its results.
void removeCopies(mlir::Block &block);

/// Lets the readers of a tensor compute it themselves, where that is quicker than memory. A copy
/// then becomes an index map of its readers.
void inlineProducers(mlir::func::FuncOp function, const GpuTarget &gpu);

/// Dissolves the regions that were scans, or makes them serial if their temporaries are too large.
/// Scores, which a product makes and sums consume, get kernels that keep them in shared memory.
void tileScans(mlir::Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu);

/// Runs the groups around a large temporary in serial pieces of the batch, where that pays.
void takeInPieces(mlir::Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu);

/// Joins groups that hand each other data only within a row, as those of a softmax or a norm do.
void fuseRows(mlir::Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu);

} // namespace voltaic::cuda
