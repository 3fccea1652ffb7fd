// One element, and what the basic elementwise kinds do to it.
#pragma once

#include "compiler/ir/GraphBuilder.h"

#include <bit>
#include <concepts>

namespace voltaic::reference {

enum class Element : uint8_t { Float, Int, Bool };

Element classify(mlir::Type element);

struct Scalar {
  Element element;
  uint32_t bits;

  Scalar(float value) : element(Element::Float), bits(std::bit_cast<uint32_t>(value)) {}
  Scalar(uint32_t value) : element(Element::Int), bits(value) {}
  Scalar(int32_t value) : Scalar(static_cast<uint32_t>(value)) {}
  /// Not from a pointer, or a pair of iterators in braces would become a list of two scalars.
  Scalar(std::same_as<bool> auto value) : element(Element::Bool), bits(value) {}
  Scalar(double value, Element element);

  float asFloat() const { return std::bit_cast<float>(bits); }
  int32_t asInt() const { return static_cast<int32_t>(bits); }
  /// Exact for every element type.
  double asDouble() const;

  /// Compares bits, so -0 is not +0.
  bool operator==(const Scalar &) const = default;
};

/// Applies a basic kind. `convertTo` matters to `Convert` only.
Scalar applyBasic(vt::Elementwise kind, llvm::ArrayRef<Scalar> operands,
                  Element convertTo = Element::Float);

/// The one value of a constant whose elements are all alike.
std::optional<Scalar> matchSplat(mlir::Value tensor);

mlir::Value createSplat(vt::GraphBuilder &builder, Scalar value, llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::reference
