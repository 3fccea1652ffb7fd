// How a kernel's parallel loops are cut up for registers, caches and threads.
//
// Two loops are special. Columns run along the vector loop, and rows along the loop over which the
// vectors can best be reused. A microtile is what the registers hold: some rows by one panel of
// columns. A block is a rectangle of microtiles that is sized for the cache. A tile is what one
// thread takes from a launch: one block, at a few points of the remaining loops. Toward the end of
// a launch, threads take pieces of tiles instead, which are halves of halves.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cpu/Nest.h"
#include "compiler/target/cpu/Tactic.h"

namespace voltaic::cpu {

/// The unroll factor of a contraction's innermost loop, unless that takes a whole panel of terms.
inline constexpr int64_t kUnroll = 4;

struct Dimension {
  int64_t loop = vt::kNoLoop;
  /// A contraction's rows may run over several loops, such as all the pixels of a batch. These are
  /// the loops around `loop`, outermost first, and `size` counts the points of them all.
  llvm::SmallVector<int64_t, 2> foldedLoops;
  int64_t size = 1;
  /// The elements in a microtile, and in a block, which is a whole number of microtiles.
  int64_t microtile = 1;
  int64_t block = 1;

  int64_t microtiles() const { return llvm::divideCeilSigned(size, microtile); }
  int64_t paddedSize() const { return microtiles() * microtile; }
  int64_t blocks() const { return llvm::divideCeilSigned(size, block); }
};

/// Where the tables of TermTables.h lie in scratch memory, with room for one for each factor.
struct TableLayout {
  /// The first byte.
  int64_t start = 0;
  /// The terms that a table lists of each chain, and how many of them share an entry.
  int64_t terms = 0;
  int64_t grain = 1;
  /// The next chain is listed too if it is to be prefetched.
  int64_t chains = 1;

  bool isUsed() const { return terms > 0; }
  int64_t entries() const { return chains * terms / grain; }
};

/// What is cut in two to make pieces of a tile. A quantizer's lines are its rows and its columns.
enum class Halving { Chains, Points, Rows, Columns, Lines };

class Tiling {
public:
  Tiling(vt::GroupOp group, const Nest &nest, const schedule::Target &target, const Tactic &tactic);

  Dimension rows;
  Dimension columns;
  /// The lanes of the epilogue's values, which is 1 for scalar code.
  int64_t lanes = 1;
  /// Within a block, whether successive microtiles step along rows rather than columns.
  bool rowsAreInner = true;
  /// Whether the inner dimension is cut to fit the cache, and not merely to make more tiles.
  bool innerFillsCache = false;
  /// Whether all that a block reads along the inner dimension is still cached for the next block.
  bool innerStaysCached = true;

  llvm::SmallVector<int64_t> otherLoops;
  int64_t otherPoints = 1;
  int64_t otherPointsInTile = 1;

  /// Whether the totals of a whole block wait in scratch memory from one chain to the next.
  bool keepsTotals = false;
  /// Whether a tile computes some chains of every result (split-K). The results are then one block.
  bool isSplitK = false;
  int64_t chains = 1;
  int64_t chainsInTile = 1;
  /// The cuts that make a tile's pieces, the largest first.
  llvm::SmallVector<Halving, 4> halvings;
  TableLayout tables;
  int64_t scratchBytes = 0;
  bool prefetches = true;
  /// Whether a contraction runs long enough to repay the time that unrolled code takes to compile.
  bool isHot = false;
  /// Whether a whole microtile takes each panel of terms without a loop.
  bool unrollsPanels = false;
  /// How many rows run the epilogue together, so that the processor can overlap their latencies.
  int64_t epilogueRows = 1;
  /// What decided the size of a block, for `voltaic explain`.
  std::string_view reason;

  int64_t vectorsInMicrotile() const { return columns.microtile / lanes; }
  /// The accumulators that hold all the results at once.
  int64_t paddedResults() const { return otherPoints * rows.size * columns.paddedSize(); }
  const Dimension &inner() const { return rowsAreInner ? rows : columns; }
  const Dimension &outer() const { return rowsAreInner ? columns : rows; }
  int64_t launchTiles() const {
    if (isSplitK)
      return llvm::divideCeilSigned(chains, chainsInTile);
    return llvm::divideCeilSigned(otherPoints, otherPointsInTile) * rows.blocks() *
           columns.blocks();
  }
  int64_t launchPieces() const { return launchTiles() << halvings.size(); }

private:
  void chooseMicrotile(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
                       const Tactic &tactic);
  void foldRows(const Nest &nest, int64_t accumulators);
  void cutBlocks(vt::GroupOp group, const Nest &nest, int64_t cacheBytes, int64_t wanted,
                 double tileFactor);
  void cutSplitK(const Nest &nest, int64_t tiles);
  void chooseHalvings(double cyclesInTile, vt::GroupKind kind);
  void placeTables(vt::GroupOp group, const Nest &nest, const schedule::Target &target);
  /// SparseProduct.cpp defines this, beside the loops that it sizes.
  void cutSparse(vt::GroupOp group, const schedule::Target &target);
  /// Quantizer.cpp defines these two. The first sets the loops of the rows and the columns.
  void findLinesAndTerms(vt::GroupOp group, const Nest &nest);
  void cutQuantizer(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
                    int64_t tiles);
};

} // namespace voltaic::cpu
