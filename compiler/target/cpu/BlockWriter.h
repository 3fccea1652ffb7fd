// The arithmetic of quantizing, on vectors whose lanes are different lines. No operation then mixes
// lanes, and the words come out as a product's vectors want them.
#pragma once

#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

inline constexpr int64_t kQuad = 4;

/// Transposes four vectors within each group of four lanes.
void transposeQuads(CodeBuilder &b, llvm::MutableArrayRef<mlir::Value> quad);

/// Rotates the terms of one run into `rotated`, and returns `peak` raised to take them in. A peak
/// is kept as the bits of a magnitude, among which a NaN is the greatest. `loadQuad` gives four
/// terms.
mlir::Value rotateRun(CodeBuilder &b, llvm::function_ref<Values(int64_t first)> loadQuad,
                      mlir::Value peak, bool isNarrow, Pointer rotated);

/// A vector of blocks that have been rotated.
struct RotatedBlocks {
  /// The vectors of a run follow each other, and the runs lie `runStride` floats apart.
  Pointer first;
  int64_t runStride;
  mlir::Value runs;
  mlir::Value peak;
};

/// Rounds the blocks, and stores them in the result `operand`. `places` has the first word of each
/// lane's block, or only that of the first lane if the lanes are neighbours in a panel. Where lanes
/// have one place, the first of them is stored.
void writeBlocks(Kernel &kernel, size_t operand, const RotatedBlocks &blocks,
                 llvm::ArrayRef<Pointer> places);

} // namespace voltaic::cpu
