#pragma once

#include <cstdlib>
#include <string>

namespace voltaic::rt {

/// Empty if the variable is not set.
inline std::string environmentValue(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

} // namespace voltaic::rt
