#include "runtime/train/Replay.h"

#include "runtime/backends/Open.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Formats.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "runtime/train/Progress.h"
#include "runtime/train/StartingWeights.h"
#include "runtime/train/Trainer.h"

#include <fmt/format.h>

#include <cstring>
#include <set>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

Weights readSorted(const fs::path &file) {
  Weights weights = readSafetensors(file);
  std::ranges::sort(weights, {}, &Tensor::name);
  return weights;
}

Weights readStart(const RecordedRun &recorded) {
  const std::string expected = recorded.identity.valueOf(Identity::kStart);
  if (expected.empty())
    return {};
  Weights start = readSorted(recorded.files.startFile());
  if (fingerprint(start) != expected)
    fail("{} does not hold the weights that the run started from",
         recorded.files.startFile().string());
  return start;
}

int trainIndexOf(const RecordedRun &recorded) {
  const auto number = parseNumber<int>(recorded.identity.valueOf(Identity::kStatement));
  if (number.value_or(0) < 1)
    fail("{} does not say which `train` statement it is of",
         recorded.files.manifestFile().string());
  return *number - 1;
}

std::string showElement(const Tensor &tensor, size_t index) {
  return tensor.type == schema::DType::F32 ? fmt::to_string(tensor.as<float>()[index])
                                           : fmt::to_string(tensor.as<int32_t>()[index]);
}

/// `stored` comes from `file`, and is not equal to `replayed`.
std::string describeMismatch(const Tensor &stored, const Tensor &replayed, const fs::path &file) {
  if (stored.name != replayed.name || stored.shape != replayed.shape ||
      stored.type != replayed.type)
    return fmt::format("{} has {} {} where the replay has `{}` {}, or they differ in type",
                       file.string(), excerpt(stored.name), showShape(stored.shape), replayed.name,
                       showShape(replayed.shape));
  const size_t width = schema::sizeOf(stored.type);
  const size_t first =
      (std::ranges::mismatch(stored.bytes, replayed.bytes).in1 - stored.bytes.begin()) / width;
  size_t count = 0;
  for (size_t offset = first * width; offset < stored.bytes.size(); offset += width)
    count += std::memcmp(&stored.bytes[offset], &replayed.bytes[offset], width) != 0;
  return fmt::format(
      "`{}` differs in {} of {} elements; element {} is {} in {} and {} in the replay", stored.name,
      count, stored.size(), first, showElement(stored, first), file.string(),
      showElement(replayed, first));
}

/// Formats a metric as precisely as JSON records it, where all non-finite values look alike.
std::string showRecorded(const std::vector<Metric> &metrics, const std::string &name) {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  if (found == metrics.end())
    return "absent";
  return std::isfinite(found->value) ? fmt::to_string(found->value) : "not finite";
}

std::vector<Metric> withSplitNames(const std::vector<SplitMetrics> &splits) {
  std::vector<Metric> metrics;
  for (const SplitMetrics &split : splits)
    for (const Metric &metric : split.metrics)
      metrics.push_back({split.split + " " + metric.name, metric.value});
  return metrics;
}

/// Names the parts of the loop's state that affect later steps.
Facts factsOf(const schema::LoopStateT &loop) {
  Facts facts{
      {"the step", fmt::to_string(loop.step)},
      {"the number of skipped steps", fmt::to_string(loop.skipped_steps)},
      {"the length of metrics.jsonl", fmt::to_string(loop.metrics_bytes)},
      {"the random key", fmt::to_string(fmt::join(loop.key, " "))},
      {"the state of early stopping",
       fmt::format("{} {} {} {} {} {}", loop.watched_sum, loop.watched_weight, loop.best_loss,
                   loop.best_step, loop.checks_since_best, loop.stopped_early)}};
  std::string sums;
  for (const auto &mean : loop.means)
    sums += fmt::format("{}{}/{}", sums.empty() ? "" : " ", mean->sum, mean->weight);
  facts.emplace_back("the sum of the training metrics", sums);
  return facts;
}

/// A replay evaluates wherever the log has a line, since a resume may have changed the intervals.
class Replay {
public:
  Replay(Trainer &trainer, const RecordedRun &recorded, const ReplayOptions &options)
      : trainer(trainer), stepper(trainer.stepper), state(stepper.state), recorded(recorded),
        files(recorded.files), options(options), nextLine(recorded.log.begin()),
        progress(state.totalSteps, options.quiet) {
    for (const int64_t step : files.checkpointSteps())
      checkpoints.insert(step);
    // A killed run has got further than its manifest says.
    result.lastStep = std::max({recorded.step, checkpoints.empty() ? 0 : *checkpoints.rbegin(),
                                recorded.log.empty() ? 0 : recorded.log.back().step});
  }

  ReplayResult run() {
    checkIdentity();
    begin();
    while (state.step < result.lastStep && !hasNamedTensor())
      if (!advance())
        return result;
    if (!hasNamedTensor())
      compareResult();
    return result;
  }

private:
  void checkIdentity() const {
    if (trainer.identity.valueOf(Identity::kData) != recorded.identity.valueOf(Identity::kData)) {
      std::vector<std::string> paths;
      schema::forEachPath(*trainer.program.dataset,
                          [&](const std::string &path) { paths.push_back(path); });
      fail("the rows of {} are not those that {} was trained on",
           paths.empty() ? "`" + trainer.program.dataset->name + "`"
                         : fmt::to_string(fmt::join(paths, ", ")),
           files.path().string());
    }
    // Another compiler may make another graph that gives the same bits, so the replay decides.
    Identity earlier = recorded.identity;
    if (recorded.isOfOtherRelease &&
        earlier.valueOf(Identity::kPrecision) == trainer.identity.valueOf(Identity::kPrecision))
      earlier.adopt(Identity::kModel, trainer.identity);
    for (const std::string &change : trainer.identity.changesSince(earlier))
      warn(fmt::format("the replay is not set up as {} was: {}", files.path().string(), change));
  }

  void begin() {
    if (options.fromStep > result.lastStep)
      fail<UsageError>("`--from-step {}` is past the end of {}, at step {}", options.fromStep,
                       files.path().string(), result.lastStep);
    // The last checkpoint is never chosen, since it would leave nothing to replay.
    for (const int64_t step : checkpoints)
      if (step <= options.fromStep && step < result.lastStep)
        result.firstStep = step;
    if (options.fromStep > result.firstStep && options.fromStep < result.lastStep)
      warn(fmt::format("{} has no checkpoint of step {}, so the replay begins at step {}",
                       files.path().string(), options.fromStep, result.firstStep));
    progress.line(
        fmt::format("replaying {} from step {} to {} on {}", files.path().string(),
                    result.firstStep, result.lastStep,
                    trainer.device->info().isHost() ? "the CPU" : trainer.device->info().name));
    if (!trainer.device->choice.empty())
      progress.line(trainer.device->choice);

    if (result.firstStep == 0) {
      trainer.restart();
      return compareStep();
    }
    const fs::path file = files.checkpointFile(result.firstStep);
    const schema::CheckpointT index = readCheckpointIndex(file);
    if (index.loop->step != result.firstStep)
      fail("{} holds step {}", file.string(), index.loop->step);
    trainer.restore(file, index);
    while (nextLine != recorded.log.end() && nextLine->step <= result.firstStep)
      ++nextLine;
  }

  /// Says whether the replay can go on.
  bool advance() {
    if (trainer.complete()) {
      note(fmt::format("the replay ends here, but the run goes on to step {}", result.lastStep));
      return false;
    }
    std::optional<Divergence> divergence = stepper.submit();
    progress.update(state.step, stepper.rowsDone, Progress::Clock::now());
    const bool observes = trainer.checksStopping() || hasLineDue() ||
                          checkpoints.contains(state.step) || state.step == result.lastStep;
    if (!divergence && observes)
      divergence = stepper.wait();
    if (divergence) {
      result.differences.push_back(
          {divergence->step, "",
           fmt::format("the replay makes {} NaN or infinite", divergence->culprit)});
      return false;
    }
    if (trainer.checksStopping())
      trainer.checkStopping();
    trainer.chooseResult();
    if (observes)
      compareStep();
    return true;
  }

  bool hasLineDue() const { return nextLine != recorded.log.end() && nextLine->step <= state.step; }

  void compareStep() {
    for (; hasLineDue(); ++nextLine)
      compareLine(*nextLine);
    if (checkpoints.contains(state.step))
      compareCheckpoint(files.checkpointFile(state.step));
  }

  void compareLine(const LogLine &stored) {
    ++result.lines;
    const Split &rows = stored.split == "val" ? trainer.data.val : trainer.data.test;
    const bool isTraining = stored.split == "train";
    if (stored.step != state.step || stored.epoch != trainer.epoch() ||
        (!isTraining && rows.size() == 0))
      return note(fmt::format("{} has a `{}` line of step {} and epoch {}, which the replay lacks",
                              files.metricsFile().string(), stored.split, stored.step,
                              stored.epoch));
    const SplitMetrics replayed = isTraining ? stepper.sums->take(stored.split)
                                             : trainer.evaluator.evaluate(rows, stored.split);
    trainer.remember(replayed);
    trainer.loop.metrics_bytes += toJsonLine({replayed, stored.step, stored.epoch}).size();
    compareMetrics(withSplitNames({stored}), withSplitNames({replayed}), files.metricsFile());
  }

  void compareMetrics(const std::vector<Metric> &stored, const std::vector<Metric> &replayed,
                      const fs::path &file) {
    for (const auto *metrics : {&replayed, &stored})
      for (const Metric &metric : *metrics)
        compareValues(excerpt(metric.name), showRecorded(stored, metric.name),
                      showRecorded(replayed, metric.name), file);
  }

  void compareValues(std::string_view what, const auto &stored, const auto &replayed,
                     const fs::path &file) {
    if (stored != replayed)
      note(fmt::format("{} is {} in {} and {} in the replay", what, stored, file.string(),
                       replayed));
  }

  void compareTensors(const Tensor &stored, const Tensor &replayed, const fs::path &file) {
    if (stored != replayed && !hasNamedTensor())
      result.differences.push_back(
          {state.step, replayed.name, describeMismatch(stored, replayed, file)});
  }

  void compareCheckpoint(const fs::path &file) {
    ++result.checkpoints;
    schema::CheckpointT stored;
    try {
      stored = readCheckpointIndex(file);
    } catch (const Error &damage) {
      return note(damage.what());
    }
    const schema::CheckpointT replayed = trainer.describe();
    readCheckpointTensors(file, stored, [&](size_t position, const ByteSource &source) {
      if (position < replayed.tensors.size())
        compareTensors(readStoredTensor(*stored.tensors[position], source),
                       trainer.tensorAt(position), file);
    });
    compareValues("the number of tensors", stored.tensors.size(), replayed.tensors.size(), file);
    const Facts storedFacts = factsOf(*stored.loop), replayedFacts = factsOf(*replayed.loop);
    for (size_t index = 0; index < storedFacts.size(); ++index)
      compareValues(storedFacts[index].first, storedFacts[index].second,
                    replayedFacts[index].second, file);
  }

  void compareWeights(const Weights &replayed, const fs::path &file) {
    Weights stored;
    try {
      stored = readSorted(file);
    } catch (const Error &damage) {
      return note(damage.what());
    }
    for (size_t index = 0; index < std::min(stored.size(), replayed.size()); ++index)
      compareTensors(stored[index], replayed[index], file);
    compareValues("the number of tensors", stored.size(), replayed.size(), file);
  }

  void compareResult() {
    if (nextLine != recorded.log.end())
      note(fmt::format("the steps of {} are out of order", files.metricsFile().string()));
    if (recorded.complete && !trainer.complete())
      note(fmt::format("the run ends here, but the replay goes on to step {}", state.totalSteps));
    if (recorded.fingerprint.empty() && !recorded.complete)
      return;
    const Trainer::Result replayed = trainer.conclude();
    if (recorded.complete)
      compareWeights(replayed.weights, files.weightsFile());
    compareValues("the fingerprint", recorded.fingerprint, fingerprint(replayed.weights),
                  files.manifestFile());
    compareValues("`total_steps`", recorded.totalSteps, state.totalSteps, files.manifestFile());
    compareValues("`skipped_steps`", recorded.skippedSteps, state.skippedSteps,
                  files.manifestFile());
    compareMetrics(recorded.metrics, withSplitNames(replayed.metrics), files.manifestFile());
  }

  void note(std::string description) {
    if (result.differences.empty())
      result.differences.push_back({state.step, "", std::move(description)});
  }

  bool hasNamedTensor() const {
    return !result.differences.empty() && !result.differences.back().tensor.empty();
  }

  Trainer &trainer;
  Stepper &stepper;
  const TrainState &state;
  const RecordedRun &recorded;
  const RunFiles &files;
  const ReplayOptions &options;
  std::vector<LogLine>::const_iterator nextLine;
  std::set<int64_t> checkpoints;
  Progress progress;
  ReplayResult result;
};

} // namespace

ReplayResult replay(const Artifact &artifact, const schema::ProgramT &program,
                    const RecordedRun &recorded, const ReplayOptions &options) {
  Weights start = readStart(recorded);
  const schema::ProgramT begun = withPreprocessingOfRun(program, recorded.files);
  const int trainIndex = trainIndexOf(recorded);
  Trainer trainer(
      openDevice(artifact, threadsWithinBudget(artifact, options.threads), options.device), begun,
      std::move(start), trainIndex, options.threads);
  return Replay(trainer, recorded, options).run();
}

} // namespace voltaic::rt
