// Prints JSON, and parses it safely from files.
#pragma once

#include <nlohmann/json.hpp>

namespace voltaic::rt {

using Json = nlohmann::ordered_json;

/// Gives one line unless `indent` is given. Bytes that are not UTF-8, as in a file name, are
/// replaced.
inline std::string toText(const Json &json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Copying, comparing and printing a value recurse, so a deep one would overflow the stack.
constexpr int kMaxJsonDepth = 64;

inline bool nestsTooDeeply(std::string_view text) {
  int64_t depth = 0;
  bool inString = false;
  for (size_t place = 0; place < text.size() && depth <= kMaxJsonDepth; ++place) {
    const char character = text[place];
    if (character == '"')
      inString = !inString;
    else if (inString)
      place += character == '\\';
    else
      depth += (character == '[' || character == '{') - (character == ']' || character == '}');
  }
  return depth > kMaxJsonDepth;
}

/// The result `is_discarded` if the text is not JSON, or nests too deeply.
template <typename Value = Json>
Value parseJson(std::string_view text) {
  return nestsTooDeeply(text) ? Value(Value::value_t::discarded)
                              : Value::parse(text, nullptr, /*allow_exceptions=*/false);
}

} // namespace voltaic::rt
