// How the compiler and the runtime name the mask of a pruned weight.
#pragma once

#include <string>
#include <string_view>

namespace voltaic::schema {

/// A tensor has no members, so nothing else in a model can have a weight's name and then this.
inline constexpr std::string_view kMaskSuffix = ".mask";

/// A mask is bool with its weight's shape, and false where the weight is held at zero.
inline std::string maskName(std::string_view weight) {
  return std::string(weight).append(kMaskSuffix);
}

} // namespace voltaic::schema
