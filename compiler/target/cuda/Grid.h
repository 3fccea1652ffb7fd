// How the work of a kernel is dealt to blocks and threads, and what that costs.
#pragma once

#include "compiler/target/cuda/Product.h"

namespace voltaic::cuda {

/// A lone product has a block for each tile, and a scatter a warp for each piece of an entry. In
/// every other kernel a block owns `rowsEach` rows of each stage. A lone stage's rows are its
/// points.
struct Grid {
  Grid(const Task &task, const Card &card);

  int64_t blocks = 1;
  int64_t threads = kBlockThreads;
  /// The blocks that a multiprocessor should hold at once. Left to itself, `ptxas` aims for more,
  /// and saves the registers by spilling and by loading late.
  int64_t resident = 2;
  /// The shared memory that the stages use for themselves, one after the other.
  int64_t scratchFloats = 0;

  int64_t rows = 1;
  int64_t rowsEach = 1;
  /// No block's rows cross a multiple of this.
  int64_t period = 1;

  /// The tile of each stage that is a product.
  std::vector<std::optional<Tile>> tiles;
  /// An estimate, without the launch.
  double cycles = 0;

  int64_t pointsInRow(const Stage &stage) const { return stage.points().size() / rows; }
  int64_t pointsInBlock(const Stage &stage) const { return rowsEach * pointsInRow(stage); }
  /// The elements that a thread of a map takes at once.
  int64_t widthOf(const Stage &map) const;
  /// The chains of one point that a sum adds side by side.
  int64_t teamsOf(const Stage &sum) const;

private:
  void dealRows(const Task &task, const Card &card);
  double cyclesOf(const Stage &stage, const Card &card) const;
};

/// The threads of a warp that share a point of a sum or maximum; 0 if it is taken in chains.
int64_t lanesOf(const Stage &stage);

/// The elements along `axis` that a thread finishes at once: a vector, where that pays.
int64_t widthAlong(const Stage &stage, const Axis &axis);

struct Scatter {
  explicit Scatter(const Stage &stage);

  /// The entries, and all else on which it depends which ids match.
  Axis keys;
  Axis columns;
  int64_t width;

  int64_t warpsInKey() const { return llvm::divideCeilSigned(columns.size(), kWarp * width); }
  int64_t warps() const { return keys.size() * warpsInKey(); }
};

/// For each stage, the barriers that precede it in its kernel.
llvm::SmallVector<int64_t> phasesOf(const Task &task);

int64_t countOps(mlir::Region *region);

} // namespace voltaic::cuda
