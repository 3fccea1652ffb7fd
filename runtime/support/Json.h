#pragma once

#include <nlohmann/json.hpp>

namespace voltaic::rt {

using Json = nlohmann::ordered_json;

/// On one line unless `indent` is given. File names need not be UTF-8, so bad bytes are replaced.
inline std::string toText(const Json &json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

} // namespace voltaic::rt
