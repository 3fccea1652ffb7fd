// The kernels that sort ids, sum the runs of equal ids, put rows into a table, and sweep one.
// Each has a launch of its own.
#pragma once

#include "compiler/ir/Tables.h"
#include "compiler/target/cuda/Elements.h"
#include "compiler/target/cuda/Grid.h"

namespace voltaic::cuda {

/// Whether `nest` is a pass of a sort, a put or a sweep.
bool isTableKernel(const Nest &nest);
/// Sets the blocks and the shared memory of such a kernel.
void planTableKernel(const Nest &nest, const GpuTarget &gpu, Grid &grid);
void printTableKernel(const Nest &nest, const Grid &grid, Elements &elements, Writer &out);

/// Prints the call that sums a warp's segment, once `start`, `update_of` and `finish` are defined.
void printSegmentSum(const Nest &nest, const Scatter &scatter, Elements &elements, Writer &out);

} // namespace voltaic::cuda
