// Fetches what a contraction will need next while the FMA units work on the present register tile.
// Its pieces are too short, and too far apart, for the hardware to catch on.
#pragma once

#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

/// Terms in one trip of a contraction's innermost loop.
inline constexpr int64_t kUnroll = 4;

/// One chain of one register tile.
struct RegisterTile {
  mlir::Value row;
  mlir::Value column;
  int64_t rows;
  Range chain;
};

class Prefetcher {
public:
  Prefetcher(Kernel &kernel, const BlockBounds &block, mlir::Value termCount)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), block(block), termCount(termCount) {}

  // A sum that is taken a panel of terms at a time calls the first two, and any other the third.
  void beforePanelOfTerms(const RegisterTile &tile, mlir::Value term);
  void beforeTrip(const RegisterTile &tile, mlir::Value term);
  void beforeSum(const RegisterTile &tile);

private:
  Point nextOuterStep(const RegisterTile &tile, mlir::Value term);
  mlir::Value inNextChain(const RegisterTile &tile, mlir::Value term);
  void fetchShare(size_t factor, const Point &piece, const Dimension &own, const Dimension &sharing,
                  const RegisterTile &tile);
  void fetchBodyRows(const Point &first, int64_t count);

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const BlockBounds &block;
  mlir::Value termCount;
};

} // namespace voltaic::cpu
