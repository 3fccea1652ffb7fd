// A contraction as a GEMM (a batch of matrix products), and the choice of its tile.
#pragma once

#include "compiler/target/cuda/Cost.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// How a factor is copied into shared memory. device/Contract.cuh defines each way.
enum class Staging { VectorsOfTerms, VectorsOfLines, ScalarsAlongTerms, ScalarsAlongLines };

struct Factor {
  /// A factor is one tensor, or a concatenation: a sum of several, of which all but one are out of
  /// bounds at each point.
  llvm::SmallVector<const Operand *, 1> pieces;
  /// The rows of the left factor, or the columns of the right.
  Axis lines;
  Staging staging;

  bool takesVectors() const { return staging <= Staging::VectorsOfLines; }
  bool runsAlong(int64_t loop) const {
    return llvm::any_of(pieces, [&](const Operand *piece) { return piece->runsAlong(loop); });
  }
};

struct Gemm {
  /// Returns nothing for any other sum, and for a contraction too thin to gain from tiles.
  static std::optional<Gemm> of(const Nest &nest);

  Axis batch;
  Factor left;
  /// The factors are ordered so that the results are contiguous along the lines of the right one.
  Factor right;
  /// The number of terms that one block sums.
  int64_t terms;
  /// Whether the nest has an `openChain`, which rules out split-K.
  bool hasOpenChain;

  int64_t rows() const { return left.lines.size(); }
  int64_t columns() const { return right.lines.size(); }
  int64_t chains() const { return llvm::divideCeilSigned(terms, vt::kChainLength); }
};

/// The results that one block computes, and how its warps and threads divide them.
struct Tile {
  int64_t threadRows;
  int64_t threadColumns;
  int64_t warpsDown;
  int64_t warpsAcross;
  /// The terms that are staged in shared memory at once.
  int64_t depth;
  /// The split-K factor within the block: 1, or a slice of the threads for each chain.
  int64_t splitK;
  /// The blocks that a multiprocessor can hold at once.
  int64_t occupancy = 0;
  /// The estimated time of the whole GEMM or, in a fused kernel, of one round of blocks.
  double cycles = 0;

  int64_t rows() const { return warpsDown * 4 * threadRows; }
  int64_t columns() const { return warpsAcross * 8 * threadColumns; }
  int64_t countDown(const Gemm &gemm) const { return llvm::divideCeilSigned(gemm.rows(), rows()); }
  int64_t countAcross(const Gemm &gemm) const {
    return llvm::divideCeilSigned(gemm.columns(), columns());
  }
  int64_t count(const Gemm &gemm) const {
    return gemm.batch.size() * countDown(gemm) * countAcross(gemm);
  }
  int64_t sliceThreads() const { return warpsDown * warpsAcross * kWarp; }
  int64_t threads() const { return splitK * sliceThreads(); }
  int64_t sharedBytes() const {
    return splitK * std::max(2 * depth * (rows() + columns() + 8), rows() * columns()) *
           vt::kAccumulatorBytes;
  }
};

/// Chooses the tile of a GEMM that has a kernel to itself, with a block for each tile.
Tile chooseTile(const Gemm &gemm, const GpuTarget &gpu);

/// Chooses the tile of a GEMM that a block of a fused kernel computes beside `otherGemms`, while
/// its multiprocessor holds `blocks` blocks. There is none if no tile fits `sharedBytes`.
std::optional<Tile> chooseFusedTile(const Gemm &gemm, int64_t otherGemms, int64_t blocks,
                                    int64_t sharedBytes, const GpuTarget &gpu);

/// The bytes of the factors that leave the cache between two waves of blocks that need them.
int64_t rereadBytesOf(const Gemm &gemm, const Tile &tile, bool runsDownFirst, const GpuTarget &gpu);

} // namespace voltaic::cuda
