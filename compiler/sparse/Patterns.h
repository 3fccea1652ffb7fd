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
  /// The fraction of the weight to remove, between 0 and 1.
  double sparsity;
};

/// Why a pattern cannot be applied to a weight.
struct Misfit {
  /// The reason completes the sentence "the weight ...".
  std::string reason;
  std::string remedy;
};

std::optional<Misfit> findMisfit(const Matrix &matrix, Pruning pruning);

/// Marks the elements of `values` that stay. Among equal magnitudes, the earliest is pruned first.
std::vector<uint32_t> chooseMask(const Matrix &matrix, llvm::ArrayRef<float> values,
                                 Pruning pruning);

} // namespace voltaic::sparse
