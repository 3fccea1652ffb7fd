// The interpreter's values.
#pragma once

#include "compiler/math/Scalar.h"

#include <vector>

namespace voltaic::reference {

/// Elements in row-major order. A double holds any f32, i32 or bool exactly.
struct Tensor {
  mlir::RankedTensorType type;
  std::vector<double> values;

  static Tensor zeros(mlir::Type type);
  static Tensor fromAttribute(mlir::ElementsAttr attribute);
  /// Takes the `Scalar::bits` of each element.
  static Tensor fromBits(mlir::Type type, llvm::ArrayRef<uint32_t> bits);

  mlir::DenseElementsAttr toAttribute() const;
  std::vector<uint32_t> toBits() const;

  DType element() const { return vt::dtypeOf(type); }
};

} // namespace voltaic::reference
