// Trains a run again, in memory, and compares it with everything that its folder records.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/runs/Identity.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/train/MetricsLog.h"

namespace voltaic::rt {

/// What a run's manifest and log say.
struct RecordedRun {
  RunFiles files;
  Identity identity;
  std::vector<LogLine> log;
  int64_t step = 0;
  bool complete = false;
  /// The fingerprint is empty unless the run finished or paused. Then `metrics` are its result.
  std::string fingerprint;
  /// The metrics have names such as `val loss`.
  std::vector<Metric> metrics;
  int64_t totalSteps = 0;
  int64_t skippedSteps = 0;
  bool isOfOtherRelease = false;
};

struct ReplayOptions {
  /// The replay begins at the newest checkpoint that is no later than this.
  int64_t fromStep = 0;
  int threads = 0;
  schema::Device device = schema::Device::Cpu;
  bool quiet = false;
};

struct Difference {
  int64_t step = 0;
  /// The name of the tensor that differs. It is empty for any other difference.
  std::string tensor;
  std::string description;
};

struct ReplayResult {
  int64_t firstStep = 0;
  int64_t lastStep = 0;
  /// The numbers of log lines and of checkpoints that were compared.
  int64_t lines = 0;
  int64_t checkpoints = 0;
  /// The first difference and, if that is not in a tensor, the first that is.
  std::vector<Difference> differences;
};

/// Writes no file. Throws if the data or the starting weights are not those of the run.
ReplayResult replay(const Artifact &artifact, const schema::ProgramT &program,
                    const RecordedRun &recorded, const ReplayOptions &options);

} // namespace voltaic::rt
