// Software prefetching, mostly of what a contraction needs after the present microtile. The pieces
// are too short, and too far apart, for the hardware prefetcher to detect.
#pragma once

#include "compiler/target/cpu/TermTables.h"

namespace voltaic::cpu {

/// A kernel that does little arithmetic waits for memory, and hardware prefetchers stop at the end
/// of each page. This tells whether its access to the vector at index `along` should fetch ahead.
bool streamsThrough(Kernel &kernel, size_t operand, const Index &along);
void prefetchFor(CodeBuilder &b, const Operand &operand, Pointer line);
/// What a kernel that walks through memory in order will need a while after `pointer`.
Pointer streamAhead(Kernel &kernel, const Operand &operand, Pointer pointer);

/// One chain of one microtile.
struct Microtile {
  mlir::Value row;
  mlir::Value column;
  /// The first column of each row.
  llvm::SmallVector<Point, 0> rows;
  Range chain;
  const TermTables &tables;
  /// Where its totals lie, if they wait beyond a core's cache.
  Pointer totals = {};
};

class Prefetcher {
public:
  Prefetcher(Kernel &kernel, const BlockBounds &block, mlir::Value termCount)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block), termCount(termCount) {}

  // A sum that takes a panel of terms at a time calls the first two, and other sums call the third.
  void beforePanelOfTerms(const Microtile &micro, mlir::Value term);
  void beforeUnrolledTerms(const Microtile &micro, mlir::Value term);
  void beforeSum(const Microtile &micro);
  /// An int8 product calls only this, once for each chain.
  void beforeBlock(const Microtile &micro);

private:
  /// One panel of terms of one factor of a microtile. `inNextChain` may be null.
  struct Piece {
    size_t factor;
    Point point;
    mlir::Value term;
    mlir::Value inNextChain;
  };

  /// Also tells whether that step lies in the next chain.
  std::pair<Point, mlir::Value> nextOuterStep(size_t factor, const Microtile &micro);
  bool hasPanelForEachRow() const;
  void prefetchTotals(const Microtile &micro, mlir::Value term);
  void prefetchPart(const Piece &piece, const Dimension &own, const Dimension &sharing,
                    const Microtile &micro);
  void prefetchNextEpilogue(const Microtile &micro, mlir::Value firstRow, int64_t count);
  void prefetchEpilogueRow(const Point &row);

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  mlir::Value termCount;
};

} // namespace voltaic::cpu
