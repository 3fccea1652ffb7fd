// Magnitude pruning: which elements of a weight each pattern takes away.
#pragma once

#include "compiler/sparse/Matrices.h"

namespace voltaic::sparse {

enum class Pattern : uint8_t {
  /// Two of every four neighbouring channels, for each output and tap.
  TwoOfFour,
  /// One term of 32 neighbouring outputs. Each strip of outputs loses the same number.
  Block,
  /// An input channel, for every output and tap.
  Channel,
};

struct Pruning {
  Pattern pattern;
  /// The share to take away, between 0 and 1.
  double sparsity;
};

struct Misfit {
  /// Completes "the weight ...".
  std::string reason;
  std::string remedy;
};

std::optional<Misfit> findMisfit(const Matrix &matrix, Pruning pruning);

/// 1 for each element of `values` that stays. Of equal magnitudes the first goes first.
std::vector<uint32_t> chooseMask(const Matrix &matrix, llvm::ArrayRef<float> values,
                                 Pruning pruning);

} // namespace voltaic::sparse
