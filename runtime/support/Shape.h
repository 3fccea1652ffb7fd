// The sizes of tensors.
#pragma once

#include "runtime/abi/DType.h"
#include "runtime/support/Error.h"

#include <fmt/ranges.h>

#include <span>

namespace voltaic::rt {

/// Formats a shape for a message, as in `[3, 2]`.
inline std::string showShape(const std::vector<int64_t> &shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

/// Throws if the tensor is so large that its size in bytes could overflow, as a file may claim.
inline int64_t elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (int64_t extent : shape)
    if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > INT64_MAX / 8)
      fail("the shape [{}] is too large", fmt::join(shape, ", "));
  return count;
}

inline uint64_t byteSize(schema::DType type, std::span<const int64_t> shape) {
  return elementCount(shape) * schema::sizeOf(type);
}

} // namespace voltaic::rt
