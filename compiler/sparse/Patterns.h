// Magnitude pruning: which elements of a weight each pattern takes away.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::sparse {

/// A weight that a model multiplies by, seen as a matrix of outputs and terms.
struct Matrix {
  std::string name;
  /// The place in the script that creates the weight.
  mlir::Location location;
  int64_t outputs = 1;
  /// An output's terms are `taps` runs of `channels`. Only a convolution has several taps.
  int64_t taps = 1;
  int64_t channels = 1;
  /// For each term of each output, its row-major position in the weight.
  std::vector<int32_t> places = {};
  /// Whether it is also an embedding's table.
  bool isLookedUp = false;

  int64_t terms() const { return taps * channels; }
};

/// Lists the matrices in program order. The first product that uses a weight decides its form.
std::vector<Matrix> findMatrices(mlir::func::FuncOp function);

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
