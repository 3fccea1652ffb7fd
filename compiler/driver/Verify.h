// Compiles the source that a run records, replays the run, and compares every bit.
#pragma once

#include "compiler/driver/support/Common.h"
#include "runtime/train/Replay.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace voltaic::driver {

struct VerifyOptions {
  /// A folder, or a name in .voltaic/runs.
  std::string run;
  int64_t fromStep = 0;
  /// If given, the folder that holds the run's data.
  fs::path dataFolder;
  int threads = 0;
  std::optional<schema::Device> device;
};

/// The result of replaying one `train` statement.
struct Verification : rt::ReplayResult {
  std::string run;
  /// The final weights were compared too, as the run is complete.
  bool hasFinalWeights = false;
  /// If the differences may be corrections, these name the release that is needed, and explain.
  std::string neededRelease = {}, advice = {};
};

/// Replays each `train` of the run until one differs, and returns whether all were identical.
bool verifyRun(const VerifyOptions &options, llvm::function_ref<void(const Verification &)> handle,
               const Log &log);

} // namespace voltaic::driver
