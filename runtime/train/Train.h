// Trains an artifact, and keeps its run folder. See docs/guide/runs.md.
#pragma once

#include "runtime/backends/Open.h"
#include "runtime/step/Metrics.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

struct RunOptions {
  /// If this is empty, `chooseRunFolder` picks a folder.
  std::filesystem::path runDir;
  bool resume = false;
  std::optional<int64_t> stopAfter;
  /// 0 means the physical cores that this process may use.
  int threads = 0;
  bool quiet = false;
  /// The caller has just described the data, and shown the warnings about it.
  bool dataWarningsShown = false;
  /// Whether some starting weights come from the script's earlier `train`. If those have changed,
  /// even a complete run cannot be resumed.
  bool continuesEarlierTrain = false;
  /// If given, this overrides the program's device.
  std::optional<schema::Device> device = std::nullopt;
  /// A shell command that reads the lines of the log as they come. May be empty.
  std::string onMetrics = {};
  /// Before a diverged step fails the run, this gets the step's call and the state before it.
  std::function<void(Device &, const Call &)> inspectNonFinite = nullptr;
  /// For a run of another release whose script has been edited since, this decides whether the
  /// script recorded in that folder compiles to the program at hand.
  std::function<bool(const std::filesystem::path &)> recordsSameProgram = nullptr;
  /// A program that brings a back end of its own replaces this.
  std::function<decltype(rt::openDevice)> openDevice = rt::openDevice;
};

enum class Outcome {
  Finished,
  /// `early_stopping` ended the run. It is complete, and has its best weights.
  StoppedEarly,
  /// `stopAfter` was reached. The run can be resumed; a script should end here, with exit code 0.
  Paused,
  /// SIGINT or SIGTERM came. The run can be resumed; a script should end here, with exit code 1.
  Interrupted,
};

/// Spells the outcome as manifest.json does: `finished`, `stopped_early`, `paused`, `interrupted`.
std::string_view statusName(Outcome outcome);

struct TrainResult {
  Outcome outcome = Outcome::Finished;
  int64_t step = 0;
  int64_t totalSteps = 0;
  /// The latest values for each split; with early stopping, those of the weights restored.
  std::vector<SplitMetrics> metrics;
  Weights weights;
  schema::PreprocessingT preprocessing;
  std::string fingerprint;
  /// This is false with oneDNN's kernels, whose bits depend on the processor and the threads.
  bool isReproducible = true;
  std::filesystem::path folder;
  /// This process has only helped rank 0, which has the result.
  bool isOfOtherRank = false;

  bool complete() const { return outcome == Outcome::Finished || outcome == Outcome::StoppedEarly; }
};

/// `options.runDir` if given; else with `resume` the latest folder of this program in
/// .voltaic/runs; else a new one there. A script with several `train` statements calls this once,
/// before the first, and puts the answer in `runDir`.
std::filesystem::path chooseRunFolder(const RunOptions &options, const std::string &sourceName);

/// Trains as `program` says, which is the artifact's own or differs from it only in what leaves the
/// code unchanged (seed, length, `lr`, intervals, data files). Progress goes to stderr.
///
/// Weights that `start` lacks are drawn from the seed. `trainIndex` counts the script's earlier
/// `train` statements: each gets its own key, and from 1 on the subfolder `train-<index + 1>`.
/// Resuming a complete run returns its result again.
TrainResult train(const Artifact &artifact, const schema::ProgramT &program,
                  const RunOptions &options, Weights start = {}, int trainIndex = 0);

/// Prints the final metrics and `fingerprint: ...` to stdout, or one line of JSON.
void printResult(const TrainResult &result, bool json = false);

} // namespace voltaic::rt
