// Small helpers for parsing and comparing text.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace voltaic::rt {

/// Parses a number, which must take up the whole of `text`.
template <typename T>
std::optional<T> parseNumber(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    return std::nullopt;
  return value;
}

inline std::string_view trim(std::string_view text, std::string_view unwanted = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

inline std::string toLowerCase(std::string text) {
  for (char &letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

/// Formats a version as NVIDIA's libraries report it: 12040 is `12.4`.
inline std::string showCudaVersion(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

inline bool equalsIgnoringCase(std::string_view left, std::string_view right) {
  return std::ranges::equal(left, right, [](unsigned char first, unsigned char second) {
    return std::tolower(first) == std::tolower(second);
  });
}

} // namespace voltaic::rt
