// The weights that a model multiplies by, each seen as a matrix of outputs and terms.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::sparse {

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

} // namespace voltaic::sparse
