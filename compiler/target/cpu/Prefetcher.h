// Software prefetching of what a contraction needs after the present microtile. The pieces are too
// short, and too far apart, for the hardware prefetcher to detect.
#pragma once

#include "compiler/target/cpu/TermTables.h"

namespace voltaic::cpu {

/// One chain of one microtile.
struct Microtile {
  mlir::Value row;
  mlir::Value column;
  /// The first column of each row.
  llvm::SmallVector<Point, 0> rows;
  Range chain;
  const TermTables &tables;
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
  Point nextOuterStep(size_t factor, const Microtile &micro, mlir::Value term);
  bool hasPanelForEachRow() const;
  void prefetchPart(size_t factor, const Point &piece, const Dimension &own,
                    const Dimension &sharing, const Microtile &micro);
  void prefetchNextEpilogue(const Microtile &micro, mlir::Value firstRow, int64_t count);
  void prefetchEpilogueRow(const Point &row);

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  mlir::Value termCount;
};

} // namespace voltaic::cpu
