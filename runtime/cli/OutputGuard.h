// Keeps a command from writing over what it reads, or over a run.
#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::rt {

class OutputGuard {
public:
  /// `what` completes "would replace ...".
  void protect(const std::filesystem::path &file, std::string what);
  void protectData(const schema::DatasetT &dataset);
  /// For a run that has yet to start. Runs that exist are recognised anyway.
  void protectRun(const std::filesystem::path &folder) { runFolder = canonicalPath(folder); }

  /// Whether the path lies in the folder given to `protectRun`.
  bool isInRun(const std::filesystem::path &path) const;
  /// Throws if writing `output` would lose something, or cannot work.
  void check(const std::filesystem::path &output) const;

  /// One spelling for a file, whether or not it exists.
  static std::filesystem::path canonicalPath(const std::filesystem::path &path);

private:
  bool belongsToRun(const std::filesystem::path &path) const;

  std::vector<std::pair<std::filesystem::path, std::string>> files;
  std::filesystem::path runFolder;
};

} // namespace voltaic::rt
