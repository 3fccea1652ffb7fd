// Trains a run again, in memory, and holds it against all that its folder records.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/runs/Identity.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/train/MetricsLog.h"

#include <optional>

namespace voltaic::rt {

/// What a run's manifest and log say.
struct RecordedRun {
  RunFiles files;
  Identity identity;
  std::vector<LogLine> log;
  int64_t step = 0;
  bool complete = false;
  /// Empty unless the run came to rest. Then `metrics` are its result too.
  std::string fingerprint;
  /// Under names such as `val loss`.
  std::vector<Metric> metrics;
  int64_t totalSteps = 0;
  int64_t skippedSteps = 0;
  bool isOfOtherRelease = false;
};

struct ReplayOptions {
  /// Begin at the newest checkpoint that is no later.
  int64_t fromStep = 0;
  int threads = 0;
  schema::Device device = schema::Device::Cpu;
  bool quiet = false;
};

struct Difference {
  int64_t step = 0;
  /// Empty if it is not a tensor that differs.
  std::string tensor;
  std::string description;
};

struct ReplayResult {
  int64_t firstStep = 0;
  int64_t lastStep = 0;
  /// How many were compared.
  int64_t lines = 0;
  int64_t checkpoints = 0;
  /// The first, and if that names no tensor, the first that does.
  std::vector<Difference> differences;
};

/// Writes no file. Throws if the data or the starting weights are not those of the run.
ReplayResult replay(const Artifact &artifact, const schema::ProgramT &program,
                    const RecordedRun &recorded, const ReplayOptions &options);

} // namespace voltaic::rt
