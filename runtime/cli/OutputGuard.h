// Keeps a command from writing over what it reads, or over a run.
#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::rt {

class OutputGuard {
public:
  /// `what` describes the file in the error "writing ... would replace `what`".
  void protect(const std::filesystem::path &file, std::string what);
  void protectData(const schema::DatasetT &dataset);
  /// Protects the folder of a run that has yet to start. Existing runs are recognised anyway.
  void protectRun(const std::filesystem::path &folder) { runFolder = canonicalPath(folder); }

  /// Whether the path lies in the folder given to `protectRun`.
  bool isInRun(const std::filesystem::path &path) const;
  /// Throws if writing `output` would lose something, or cannot work.
  void check(const std::filesystem::path &output) const;

  /// Returns the same path for every spelling of a file's name, whether or not it exists.
  static std::filesystem::path canonicalPath(const std::filesystem::path &path);

private:
  bool belongsToRun(const std::filesystem::path &path) const;

  std::vector<std::pair<std::filesystem::path, std::string>> files;
  std::filesystem::path runFolder;
};

} // namespace voltaic::rt
