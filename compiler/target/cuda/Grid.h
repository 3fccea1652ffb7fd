// How the work of a kernel is distributed over blocks and threads, and what that costs.
#pragma once

#include "compiler/target/cuda/Gemm.h"
#include "compiler/target/cuda/Mma.h"

namespace voltaic::cuda {

/// A lone GEMM has a block for each tile, and a scatter has a warp for each piece of an entry. Any
/// other lone nest gives each block a run of its points, and a fused kernel gives it a tile.
struct Grid {
  Grid(const Task &task, const GpuTarget &gpu);

  int64_t blocks = 1;
  int64_t threads = kBlockThreads;
  /// The blocks that a multiprocessor should hold at once. Without this bound, `ptxas` aims for a
  /// higher occupancy, and finds the registers by spilling and by loading late.
  int64_t occupancy = 2;
  /// The shared memory that each nest may use for itself while it runs.
  int64_t scratchBytes = 0;

  /// The length of that run, or 0.
  int64_t pointsEach = 0;

  /// The tile of each nest that is a GEMM.
  std::vector<std::optional<Tile>> tiles;
  std::optional<MmaPlan> mma;
  /// The kernel's estimated time, without its launch and without DRAM.
  double cycles = 0;
  /// The bytes that a lone GEMM has to fetch from DRAM again, as its factors overflow the cache.
  int64_t rereadBytes = 0;
  /// Whether its blocks go down the rows before they go across the columns, which makes those
  /// fewer.
  bool runsDownFirst = false;

  int64_t pointsInBlock(const Nest &nest) const {
    return pointsEach != 0 ? pointsEach : nest.points().size();
  }
  /// The elements that a thread of a map takes at once.
  int64_t widthOf(const Nest &map) const;
  /// The split-K factor: the number of threads that each take some chains of one point.
  int64_t splitKOf(const Nest &sum) const;

private:
  /// Plans a fused kernel for `resident` blocks on a multiprocessor, if that is possible.
  bool planTiles(const Task &task, int64_t resident, const GpuTarget &gpu);
  int64_t scratchBytesOf(const Nest &nest) const;
  double cyclesOf(const Nest &nest, int64_t resident, const GpuTarget &gpu) const;
};

/// The threads of a warp that share one point of a sum or a maximum, or 0 if it is taken in chains.
int64_t lanesOf(const Nest &nest);

/// Whether a whole block computes the terms of one such point, `kTermsOfLongRow` in each thread at
/// a time. Shared memory holds those twice.
bool hasLongRows(const Nest &nest);
inline constexpr int64_t kTermsOfLongRow = 16;

/// The elements along `axis` that a thread finishes at once: a vector, where that pays.
int64_t widthAlong(const Nest &nest, const Axis &axis);

struct Scatter {
  explicit Scatter(const Nest &nest);

  /// The loop over the table's entries, and every other loop that decides which ids match.
  Axis keys;
  Axis columns;
  int64_t width;

  int64_t warpsInKey() const { return llvm::divideCeilSigned(columns.size(), kWarp * width); }
  int64_t warps() const { return keys.size() * warpsInKey(); }
};

/// For each nest, the number of barriers that precede it in its kernel.
llvm::SmallVector<int64_t> phasesOf(const Task &task);

/// A longer epilogue is bound by arithmetic, and four copies of it would only slow the compiler.
inline constexpr int64_t kMaxOpsInVectorEpilogue = 160;
int64_t countOps(mlir::Region *region);

} // namespace voltaic::cuda
