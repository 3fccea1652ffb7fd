// Sizes of memory, as people read and write them.
#pragma once

#include "runtime/support/Text.h"

#include <fmt/core.h>

#include <cstdint>

namespace voltaic::rt {

constexpr uint64_t roundUp(uint64_t value, uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Formats a size, as in `96.0 KiB` or `7.62 GiB`.
inline std::string showBytes(uint64_t bytes) {
  double amount = static_cast<double>(bytes) / 1024;
  for (const char *unit : {"KiB", "MiB"}) {
    if (amount < 1024)
      return fmt::format("{:.1f} {}", amount, unit);
    amount /= 1024;
  }
  return fmt::format("{:.2f} GiB", amount);
}

inline constexpr std::string_view kExpectedSize = "a size with its unit, such as 512MiB or 1.5GB";

/// `GB` counts in thousands; `GiB` and a bare `G` count in 1024s. Letter case does not matter.
inline std::optional<int64_t> parseBytes(std::string_view text) {
  constexpr double kMaxBytes = 0x1p60;
  const size_t digits = std::min(text.find_first_not_of(" 0123456789."), text.size());
  const std::string unit = toLowerCase(std::string(trim(text.substr(digits))));
  const size_t power = unit.empty() ? std::string::npos : std::string_view("bkmgt").find(unit[0]);
  if (power == std::string::npos)
    return std::nullopt;
  const std::string_view rest = std::string_view(unit).substr(1);
  double bytes = parseNumber<double>(trim(text.substr(0, digits))).value_or(0);
  for (size_t step = 0; step < power; ++step)
    bytes *= rest == "b" ? 1000 : 1024;
  const bool isKnown = rest.empty() || (power > 0 && (rest == "b" || rest == "ib"));
  return isKnown && bytes >= 1 && bytes < kMaxBytes ? std::optional(static_cast<int64_t>(bytes))
                                                    : std::nullopt;
}

} // namespace voltaic::rt
