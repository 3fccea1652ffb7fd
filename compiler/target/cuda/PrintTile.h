// Prints what surrounds the nests of a fused kernel: the block's tile, barriers, strips and a band.
#pragma once

#include "compiler/target/cuda/Program.h"
#include "compiler/target/cuda/Writer.h"

namespace voltaic::cuda {

/// Defines the variables that each `Cut` names, and calls `printNest` with each nest's number. A
/// strip also defines `is_first` and `is_last`. View `i` of `views` is the `Tensor` called `ti`.
void printTile(const Task &kernel, llvm::ArrayRef<View> views,
               llvm::function_ref<void(size_t)> printNest, Writer &out);

} // namespace voltaic::cuda
