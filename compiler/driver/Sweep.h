// Runs a script once for each combination of settings, each in a subfolder of the sweep's own.
#pragma once

#include "compiler/driver/script/Executor.h"

namespace voltaic::driver {

struct SweepPoint {
  /// Names the run and its folder, as in `width=64,seed=1`.
  std::string label;
  frontend::Options options;
};

struct Sweep {
  fs::path script;
  /// The names of the settings that vary.
  std::vector<std::string> names;
  std::vector<SweepPoint> points;
};

/// Checks every point before any trains, and calls `onStart` with the index of each as it starts.
/// An interrupt throws `ErrorsReported`. If runs fail, it throws once all the others have ended.
void runSweep(const Sweep &sweep, const ScriptOptions &options, const ResultHandler &handle,
              llvm::function_ref<void(size_t)> onStart, const Log &log);

} // namespace voltaic::driver
