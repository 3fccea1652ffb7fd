// An int8 product as a batch of matrix products on tensor cores, and the choice of its tile.
#pragma once

#include "compiler/target/cuda/Cost.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

struct Grid;

struct Int8Gemm {
  /// The nest must be one that `multipliesInt8`.
  explicit Int8Gemm(const Nest &nest);

  struct Factor {
    const Operand *operand;
    /// The rows of the left factor, or the columns of the right.
    Axis lines;
  };

  Axis batch;
  Factor left;
  /// The factors are ordered so that the results are contiguous along the lines of the right one.
  Factor right;
  /// The number of terms that one block sums.
  int64_t terms;
  /// What the epilogue reads and writes for one result, and the instructions that it takes.
  double epilogueBytes = 0;
  int64_t epilogueOps;

  int64_t rows() const { return left.lines.size(); }
  int64_t columns() const { return right.lines.size(); }
};

/// The results that one block computes, and how its warps divide them. device/Mma.cuh has its twin.
struct MmaTile {
  int64_t warpRows;
  int64_t warpColumns;
  int64_t warpsDown;
  int64_t warpsAcross;
  /// The blocks for which a multiprocessor has registers.
  int64_t occupancy;
  /// Shared memory holds `stages` steps of `depth` terms.
  int64_t depth = 0;
  int64_t stages = 0;

  int64_t rows() const { return warpsDown * warpRows; }
  int64_t columns() const { return warpsAcross * warpColumns; }
  int64_t threads() const { return warpsDown * warpsAcross * kWarp; }
  int64_t sharedBytes() const;
};

/// How the blocks of a launch divide an int8 product.
struct MmaPlan {
  MmaPlan(const Int8Gemm &gemm, const GpuTarget &gpu);

  MmaTile tile{};
  /// The tiles of one product of the batch.
  int64_t down = 0, across = 0;
  /// The blocks go row by row through a band of so many tiles across, and then through the next. So
  /// the band's share of the right factor stays in the cache.
  int64_t band = 0;
  /// The estimated time without DRAM, and the bytes that have to come from there more than once.
  double cycles = std::numeric_limits<double>::infinity();
  int64_t rereadBytes = 0;
};

void planMma(const Nest &nest, const GpuTarget &gpu, Grid &grid);

} // namespace voltaic::cuda
