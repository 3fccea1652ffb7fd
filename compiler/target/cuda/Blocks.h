// Tensors in blocks, which are the factors of int8 products. device/Quantize.cuh has their layout.
#pragma once

#include "compiler/target/cuda/Elements.h"

namespace voltaic::cuda {

/// Whether `op` is a group that writes or reads a tensor in blocks. It has a kernel to itself.
bool touchesBlocks(mlir::Operation *op);

BlockLayout blockLayoutOf(mlir::RankedTensorType type);
/// The operand still lacks its view.
Operand describeBlocks(const vt::Access &access, llvm::ArrayRef<int64_t> sizes);

/// The expression for the `Blocks` of `operand`.
std::string printBlocks(const Operand &operand, const Elements &elements);
/// The expression for the number of the first block that the nest has in the line at `line`.
std::string firstBlockOf(const Nest &nest, const Operand &operand, const Point &line);

} // namespace voltaic::cuda
