// Software prefetching of what a contraction needs after the present microtile. The pieces are too
// short, and too far apart, for the hardware prefetcher to detect.
#pragma once

#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

/// The unroll factor of a contraction's innermost loop.
inline constexpr int64_t kUnroll = 4;

/// One chain of one microtile.
struct Microtile {
  mlir::Value row;
  mlir::Value column;
  int64_t rows;
  Range chain;
};

class Prefetcher {
public:
  Prefetcher(Kernel &kernel, const BlockBounds &block, mlir::Value termCount)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block), termCount(termCount) {}

  // A sum that takes a panel of terms at a time calls the first two, and other sums call the third.
  void beforePanelOfTerms(const Microtile &micro, mlir::Value term);
  void beforeUnrolledTerms(const Microtile &micro, mlir::Value term);
  void beforeSum(const Microtile &micro);

private:
  Point nextOuterStep(const Microtile &micro, mlir::Value term);
  mlir::Value inNextChain(const Microtile &micro, mlir::Value term);
  void prefetchPart(size_t factor, const Point &piece, const Dimension &own,
                    const Dimension &sharing, const Microtile &micro);
  void prefetchEpilogueRows(const Point &first, int64_t count);

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  mlir::Value termCount;
};

} // namespace voltaic::cpu
