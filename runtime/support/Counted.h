// Puts a count and its noun into a message.
#pragma once

#include <fmt/core.h>

namespace voltaic::rt {

/// Gives a phrase such as `1 warning` or `2 warnings`.
inline std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

} // namespace voltaic::rt
