// How a kernel's parallel loops are cut up for registers, caches and threads.
//
// Two loops are special. Columns run along the vector loop, and rows along the loop over which the
// vectors can best be reused. A register tile is some rows by one panel of columns. A block is a
// rectangle of register tiles, and one tile of a launch is one block at a few points of the
// remaining loops.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cpu/Nest.h"
#include "compiler/target/cpu/Tactic.h"

namespace voltaic::cpu {

struct Dimension {
  int64_t loop = vt::kNoLoop;
  int64_t size = 1;
  /// Elements in a register tile, and in a block, which is a multiple of that.
  int64_t tile = 1;
  int64_t block = 1;

  int64_t tiles() const { return llvm::divideCeilSigned(size, tile); }
  int64_t blocks() const { return llvm::divideCeilSigned(size, block); }
};

class Tiling {
public:
  Tiling(vt::GroupOp group, const Nest &nest, const schedule::Target &target, const Tactic &tactic);

  Dimension rows;
  Dimension columns;
  /// The lanes of the body's values: 1 for scalar code.
  int64_t lanes = 1;
  /// Within a block, whether successive register tiles step along rows rather than columns.
  bool rowsAreInner = true;
  /// Whether the inner dimension is cut to fit the cache, and not merely to make more tiles.
  bool innerFillsCache = false;

  /// Whether all that a block reads along the inner dimension is still cached for the next block.
  bool innerStays = true;

  llvm::SmallVector<int64_t> otherLoops;
  int64_t otherPoints = 1;
  int64_t otherPointsInTile = 1;

  /// Whether the totals of a whole block wait in scratch memory from one chain to the next.
  bool keepsTotals = false;
  /// Whether a tile of the launch is some chains of every result, which then make a single block.
  bool sharesChains = false;
  int64_t chains = 1;
  int64_t chainsInTile = 1;
  int64_t scratchBytes = 0;
  bool prefetches = true;
  /// What decided the size of a block, for `voltaic explain`.
  std::string_view reason;

  int64_t vectorsInTile() const { return columns.tile / lanes; }
  const Dimension &inner() const { return rowsAreInner ? rows : columns; }
  const Dimension &outer() const { return rowsAreInner ? columns : rows; }
  int64_t launchTiles() const {
    if (sharesChains)
      return llvm::divideCeilSigned(chains, chainsInTile);
    return llvm::divideCeilSigned(otherPoints, otherPointsInTile) * rows.blocks() *
           columns.blocks();
  }

private:
  void shareChains(const Nest &nest, int64_t tiles);
  /// In SparseProduct.cpp.
  void cutSparse(vt::GroupOp group, const schedule::Target &target);
};

} // namespace voltaic::cpu
