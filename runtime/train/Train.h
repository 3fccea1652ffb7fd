// Training an artifact, with its run folder. See docs/guide/runs.md.
#pragma once

#include "runtime/exec/Executor.h"
#include "runtime/step/Metrics.h"
#include "runtime/weights/Weights.h"

#include <optional>

namespace voltaic::rt {

struct RunOptions {
  /// Empty means `chooseRunFolder`'s choice.
  std::filesystem::path runDir;
  bool resume = false;
  std::optional<int64_t> stopAfter;
  /// 0 means the physical cores that this process may use.
  int threads = 0;
  bool quiet = false;
  /// The caller has just described the data, and shown the warnings about it.
  bool dataWarningsShown = false;
  /// Some starting weights are the work of the script's earlier `train`, so a complete run cannot
  /// stand if they have changed.
  bool continuesEarlierTrain = false;
  /// Overrides the program's.
  std::optional<schema::Device> device = std::nullopt;
  /// A shell command that reads the lines of the log as they come. May be empty.
  std::string onMetrics = {};
  /// Before a step's NaN or infinity fails the run, this gets the state before it and its call.
  std::function<void(Executor &, const Call &)> inspectNonFinite = nullptr;
  /// For a run of another release whose script has been edited since: whether the script that its
  /// folder records is, to this compiler, the program at hand.
  std::function<bool(const std::filesystem::path &)> recordsSameProgram = nullptr;
};

enum class Outcome {
  Finished,
  /// By `early_stopping`. The run is complete, and has its best weights.
  StoppedEarly,
  /// By `stopAfter`. The run can be resumed; a script should end here, with exit code 0.
  Paused,
  /// By SIGINT or SIGTERM. The same, with exit code 1.
  Interrupted,
};

/// As manifest.json spells it: `finished`, `stopped_early`, `paused` or `interrupted`.
std::string_view statusName(Outcome outcome);

struct TrainResult {
  Outcome outcome = Outcome::Finished;
  int64_t step = 0;
  int64_t totalSteps = 0;
  /// The latest values for each split; with early stopping, those of the weights restored.
  std::vector<SplitMetrics> metrics;
  Weights weights;
  schema::EncodingT encoding;
  std::string fingerprint;
  /// False with oneDNN's kernels, whose bits depend on the processor and the threads.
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
                  const RunOptions &options, const Weights &start = {}, int trainIndex = 0);

/// Prints the final metrics and `fingerprint: ...` to stdout, or one line of JSON.
void printResult(const TrainResult &result, bool json = false);

} // namespace voltaic::rt
