// A single element, and the definition of each basic elementwise kind.
#pragma once

#include "compiler/ir/DType.h"
#include "compiler/ir/GraphBuilder.h"

#include <bit>
#include <concepts>

namespace voltaic::reference {

using schema::DType;

struct Scalar {
  DType element;
  uint32_t bits;

  Scalar(float value) : element(DType::F32), bits(std::bit_cast<uint32_t>(value)) {}
  Scalar(uint32_t value) : element(DType::I32), bits(value) {}
  Scalar(int32_t value) : Scalar(static_cast<uint32_t>(value)) {}
  /// This takes only a true `bool`. If pointers converted, a pair of iterators in braces would
  /// become a list of two scalars.
  Scalar(std::same_as<bool> auto value) : element(DType::Bool), bits(value) {}
  Scalar(double value, DType element);

  float asFloat() const { return std::bit_cast<float>(bits); }
  int32_t asInt() const { return static_cast<int32_t>(bits); }
  /// A double holds a value of any element type exactly.
  double asDouble() const;

  /// Compares bits, so -0 is not +0.
  bool operator==(const Scalar &) const = default;
};

/// Applies a basic kind. `convertTo` matters to `Convert` only.
Scalar applyBasic(vt::Elementwise kind, llvm::ArrayRef<Scalar> operands,
                  DType convertTo = DType::F32);

/// The value of a constant whose elements are all alike, or nothing for any other tensor.
std::optional<Scalar> matchSplat(mlir::Value tensor);

mlir::Value createSplat(vt::GraphBuilder &builder, Scalar value, llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::reference
