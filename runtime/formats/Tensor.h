// A named tensor in host memory, such as one of a model's weights.
#pragma once

#include "runtime/support/Shape.h"

#include <cmath>

namespace voltaic::rt {

struct Tensor {
  static Tensor zeros(std::string name, schema::DType type, std::vector<int64_t> shape) {
    std::vector<std::byte> bytes(byteSize(type, shape));
    return {std::move(name), type, std::move(shape), std::move(bytes)};
  }
  /// Copies a contiguous range whose elements have the representation of `type`.
  static Tensor of(std::string name, schema::DType type, std::vector<int64_t> shape,
                   const auto &values) {
    const auto bytes = std::as_bytes(std::span(values));
    return {std::move(name), type, std::move(shape), {bytes.begin(), bytes.end()}};
  }

  /// The number of elements that `bytes` holds.
  size_t size() const { return bytes.size() / schema::sizeOf(type); }
  template <typename T>
  std::span<T> as() {
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T *>(bytes.data()), bytes.size() / sizeof(T)};
  }

  bool operator==(const Tensor &) const = default;

  std::string name;
  schema::DType type = schema::DType::F32;
  std::vector<int64_t> shape;
  /// The elements in row-major order, each stored as DType.h describes.
  std::vector<std::byte> bytes;
};

/// Describes a tensor, or its place in the state, as in `F32[3, 2]`.
std::string typeAndShape(const auto &tensor) {
  return schema::EnumNameDType(tensor.type) + showShape(tensor.shape);
}

/// A model's tensors, sorted by name.
using Weights = std::vector<Tensor>;

/// Gives every NaN the same sign and payload, since processors disagree on those bits.
inline void canonicalizeNans(schema::DType type, std::span<std::byte> bytes) {
  if (type == schema::DType::F32)
    for (float &value :
         std::span(reinterpret_cast<float *>(bytes.data()), bytes.size() / sizeof(float)))
      value = std::isnan(value) ? NAN : value;
}

} // namespace voltaic::rt
