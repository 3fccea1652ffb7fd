// The kernel of a `quantize` group.
#pragma once

#include "compiler/target/cuda/Elements.h"
#include "compiler/target/cuda/Grid.h"

namespace voltaic::cuda {

void planQuantizer(const Nest &nest, const GpuTarget &gpu, Grid &grid);
/// `block` is the expression for the block's number.
void printQuantizer(const Nest &nest, const std::string &block, Elements &elements, Writer &out);

} // namespace voltaic::cuda
