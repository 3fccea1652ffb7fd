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

inline constexpr const char *kNoCacheFolder = "there is no home folder; set XDG_CACHE_HOME";

/// Where Voltaic keeps one `kind` of what it has downloaded, compiled or checked. It is empty if
/// there is no home, since the working directory must not supply code or data in its place.
inline std::filesystem::path cacheFolder(std::string_view kind) {
  std::filesystem::path root = environmentValue("XDG_CACHE_HOME");
  if (const std::filesystem::path home = environmentValue("HOME"); root.empty() && !home.empty())
    root = home / ".cache";
  return root.empty() ? root : root / "voltaic" / kind;
}

} // namespace voltaic::rt
