#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <optional>

namespace voltaic::driver {

struct VerifyOptions {
  /// A folder, or a name in .voltaic/runs.
  std::string run;
  int64_t fromStep = 0;
  /// Where the data is now. May be empty.
  std::filesystem::path dataFolder;
  int threads = 0;
  std::optional<schema::Device> device;
  bool quiet = false;
  bool json = false;
};

/// Compiles a run's recorded source and replays it. Returns the exit code.
int verify(const VerifyOptions &options);

} // namespace voltaic::driver
