// Environment variables, and the cache folder that follows from them.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace voltaic::rt {

/// Returns an empty string if the variable is not set.
inline std::string environmentValue(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

/// Where Voltaic keeps what it has downloaded, compiled or checked.
inline std::filesystem::path cacheFolder() {
  const std::filesystem::path root = environmentValue("XDG_CACHE_HOME");
  return (root.empty() ? std::filesystem::path(environmentValue("HOME")) / ".cache" : root) /
         "voltaic";
}

} // namespace voltaic::rt
