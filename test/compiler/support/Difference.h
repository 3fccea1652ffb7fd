// Compares two tensors bit by bit.
#pragma once

#include "compiler/reference/Tensor.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::testing {

/// Describes the first element whose bits differ, or is empty. All NaNs count as equal.
inline std::string describeDifference(const reference::Tensor &actual,
                                      const reference::Tensor &expected) {
  if (actual.type != expected.type)
    return "the types differ";
  for (auto [index, a, b] : llvm::enumerate(actual.values, expected.values))
    if (std::bit_cast<uint64_t>(a) != std::bit_cast<uint64_t>(b) &&
        !(std::isnan(a) && std::isnan(b)))
      return fmt::format("element {} of [{}] is {}, not {}", index,
                         fmt::join(actual.type.getShape(), ", "), a, b);
  return {};
}

} // namespace voltaic::testing
