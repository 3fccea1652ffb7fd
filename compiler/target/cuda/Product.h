// A contraction as a batch of matrix products, and the choice of its tile.
#pragma once

#include "compiler/target/cuda/Card.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// device/Contract.cuh gives the meaning of these.
enum class Staging { VectorsOfTerms, VectorsOfLines, ScalarsAlongTerms, ScalarsAlongLines };

struct Factor {
  const Operand *operand;
  /// The rows of the left factor, or the columns of the right.
  Axis lines;
  Staging staging;

  bool takesVectors() const { return staging <= Staging::VectorsOfLines; }
};

struct Product {
  /// Nothing for any other sum, and for a contraction too thin to gain from tiles.
  static std::optional<Product> of(const Stage &stage);

  Axis batch;
  Factor left;
  /// Its lines are the ones along which the results lie in memory.
  Factor right;
  /// Those that one block goes through.
  int64_t terms;

  int64_t rows() const { return left.lines.size(); }
  int64_t columns() const { return right.lines.size(); }
  int64_t chains() const { return llvm::divideCeilSigned(terms, vt::kChainLength); }
};

struct Tile {
  int64_t threadRows;
  int64_t threadColumns;
  int64_t warpsDown;
  int64_t warpsAcross;
  int64_t depth;
  /// 1, or one for each chain.
  int64_t teams;
  /// The blocks that a multiprocessor can hold at once.
  int64_t resident = 0;
  /// An estimate for the whole product.
  double cycles = 0;

  int64_t rows() const { return warpsDown * 4 * threadRows; }
  int64_t columns() const { return warpsAcross * 8 * threadColumns; }
  int64_t countDown(const Product &product) const {
    return llvm::divideCeilSigned(product.rows(), rows());
  }
  int64_t countAcross(const Product &product) const {
    return llvm::divideCeilSigned(product.columns(), columns());
  }
  int64_t teamThreads() const { return warpsDown * warpsAcross * kWarp; }
  int64_t threads() const { return teams * teamThreads(); }
  int64_t sharedFloats() const {
    return teams * std::max(2 * depth * (rows() + columns() + 8), rows() * columns());
  }
};

/// For a kernel of its own, with a block for each tile.
Tile chooseTile(const Product &product, const Card &card);

/// The rows that a block should own in a kernel that `product` shares with other stages.
int64_t fusedBlockRows(const Product &product, const Card &card);
/// For such a kernel, where a block goes through all the columns of its `rows`.
Tile chooseFusedTile(const Product &product, int64_t rows, const Card &card);

/// The time in which the whole card moves `elements` through its level-2 cache.
double streamCycles(int64_t elements, const Card &card);
/// What one more kernel costs, if it has to read `elements` that the one before it wrote.
double handOverCycles(int64_t elements, const Card &card);

} // namespace voltaic::cuda
