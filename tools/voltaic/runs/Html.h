#pragma once

#include <string>

namespace voltaic::driver {

/// Safe as an element's content and as a quoted attribute.
inline std::string escapeHtml(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string escaped;
  for (const char character : text) {
    if (kSpecial.find(character) == std::string_view::npos)
      escaped += character;
    else
      escaped += "&#" + std::to_string(character) + ";";
  }
  return escaped;
}

} // namespace voltaic::driver
