// The commands that take no script: `init`, `doctor` and `extract`. Each returns its exit code, or
// throws `rt::Error`.
#pragma once

#include <filesystem>

namespace voltaic::driver {

struct ExtractOptions {
  std::filesystem::path weights;
  /// Empty means the weights' name with `.vt`, in the working directory.
  std::filesystem::path output;
};

int init(const std::filesystem::path &folder);
int doctor(bool json, bool strict);
int extractModel(const ExtractOptions &options, bool json);

} // namespace voltaic::driver
