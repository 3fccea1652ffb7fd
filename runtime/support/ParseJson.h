// Parsing JSON that comes from a file.
#pragma once

#include "runtime/support/Json.h"

namespace voltaic::rt {

/// Copying, comparing and printing a value recurse, so a deep one would overflow the stack.
constexpr int kDeepestJson = 64;

inline bool nestsTooDeeply(std::string_view text) {
  int64_t depth = 0;
  bool inString = false;
  for (size_t place = 0; place < text.size() && depth <= kDeepestJson; ++place) {
    const char character = text[place];
    if (character == '"')
      inString = !inString;
    else if (inString)
      place += character == '\\';
    else
      depth += (character == '[' || character == '{') - (character == ']' || character == '}');
  }
  return depth > kDeepestJson;
}

/// The result `is_discarded` if the text is not JSON, or nests too deeply.
template <typename Value = Json>
Value parseJson(std::string_view text) {
  return nestsTooDeeply(text) ? Value(Value::value_t::discarded)
                              : Value::parse(text, nullptr, /*allow_exceptions=*/false);
}

} // namespace voltaic::rt
