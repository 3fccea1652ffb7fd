// The kernel of an int8 product.
#pragma once

#include "compiler/target/cuda/Elements.h"
#include "compiler/target/cuda/Mma.h"

namespace voltaic::cuda {

/// `block` is the expression for the block's number.
void printMma(const Nest &nest, const MmaPlan &plan, const std::string &block, Elements &elements,
              Writer &out);

} // namespace voltaic::cuda
