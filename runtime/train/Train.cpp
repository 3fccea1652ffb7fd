#include "runtime/train/Train.h"

#include "runtime/backends/cuda/Gpu.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Masks.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/runs/RunManifest.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Interrupts.h"
#include "runtime/train/CheckpointQueue.h"
#include "runtime/train/MetricsListener.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunFolder.h"
#include "runtime/train/Session.h"
#include "runtime/train/StartingWeights.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

using Clock = Progress::Clock;

constexpr auto kCheckpointInterval = std::chrono::minutes(1);

/// One epoch, or where epochs are both tiny and many, the first of 2, 5, 10, 20, ... epochs that
/// makes 100 steps or gives at most 100 reports.
int64_t defaultInterval(int64_t stepsPerEpoch, int64_t totalSteps) {
  for (int64_t decade = stepsPerEpoch;; decade *= 10)
    for (int64_t interval : {decade, 2 * decade, 5 * decade})
      if (interval >= 100 || totalSteps <= 100 * interval)
        return interval;
}

/// In steps. What is logged follows these alone, and never the clock.
struct Intervals {
  Intervals(const schema::TrainingT &training, const Stepper &stepper) {
    const auto given = [](int64_t value, int64_t otherwise) {
      return value > 0 ? value : otherwise;
    };
    evaluation =
        given(training.eval_every, defaultInterval(stepper.stepsPerEpoch(), stepper.totalSteps()));
    log = given(training.log_every, evaluation);
  }

  int64_t evaluation, log;
};

std::string explain(const std::filesystem::filesystem_error &error) {
  return fmt::format("cannot use {}: {}", error.path1().string(), error.code().message());
}

/// Adds its own lifetime to a total.
class Stopwatch {
public:
  explicit Stopwatch(Clock::duration &total) : total(total) {}
  ~Stopwatch() { total += Clock::now() - start; }

private:
  Clock::duration &total;
  Clock::time_point start = Clock::now();
};

class Run {
public:
  Run(Session &session, const std::filesystem::path &path, const RunOptions &options)
      : session(session), stepper(session.stepper), loop(session.loop),
        training(*session.program.training), options(options), intervals(training, stepper),
        folder(path, options.resume), manifest(folder.manifestFile()),
        listener(options.onMetrics, path), progress(stepper.totalSteps(), options.quiet) {}

  TrainResult run() {
    open();
    try {
      begin();
      if (const auto divergence = trainUntil(options.stopAfter.value_or(stepper.totalSteps())))
        failNonFinite(*divergence);
      return end();
    } catch (const cuda::GpuError &error) {
      salvageCheckpoints(error);
      const std::string message =
          savedStep < 0 ? error.what()
                        : fmt::format("{}. `--resume` continues from {}, on either device",
                                      error.what(), folder.checkpointFile(savedStep).string());
      recordFailure(message);
      throw cuda::GpuError(message);
    } catch (const Error &error) {
      salvageCheckpoints(error);
      recordFailure(error.what());
      throw;
    } catch (const std::filesystem::filesystem_error &error) {
      salvageCheckpoints(error);
      recordFailure(explain(error));
      throw;
    }
  }

private:
  /// Those that are on their way hold good steps, whatever has happened since.
  void salvageCheckpoints(const std::exception &cause) {
    try {
      queue.finish();
    } catch (const std::exception &error) {
      if (std::string_view(error.what()) != cause.what())
        warn(error.what());
    }
  }

  void recordFailure(std::string_view message) {
    try {
      writeManifest("failed", std::max<int64_t>(savedStep, 0), {}, message);
    } catch (const Error &error) {
      // A full disk fails this too, and must not hide the first cause.
      if (error.what() != message)
        warn(error.what());
    }
  }

  void writeManifest(std::string_view status, int64_t step, std::string_view fingerprint = {},
                     std::string_view error = {}) {
    folder.requireInPlace();
    manifest.write(status, step, fingerprint, error);
  }

  /// Changes the folder only if the run may go on in it.
  void open() {
    manifest.requireKnownVersion();
    const std::optional<schema::CheckpointT> checkpoint = folder.findCheckpoint();
    checkResumable(checkpoint);
    manifest.setAsideIfDamaged();
    if (checkpoint) {
      savedStep = checkpoint->loop->step;
      session.restore(folder.checkpointFile(savedStep), *checkpoint);
    } else {
      session.restart();
    }
    manifest.describe(session.executor, session.program, session.identity, session.data,
                      stepper.totalSteps(), session.pool.size());
    manifest.setMetrics(session.latestMetrics());
    manifest.setSkippedSteps(stepper.skippedSteps);
    writeManifest("running", stepper.step);
  }

  void begin() {
    const bool resumes = savedStep >= 0;
    if (!resumes && !session.start.empty())
      writeWeights(folder.startFile(), session.start, session.data.encoding);
    folder.rewind(savedStep, loop.metrics_bytes);
    // A run that is made longer is no longer described by its final weights.
    if (!session.complete())
      std::filesystem::remove(folder.weightsFile());
    announce();
    for (const std::string &note : stepper.describeLastBatches())
      progress.line(note);
    if (!resumes)
      return;
    progress.line(fmt::format("resuming after step {}", stepper.step));
    for (const auto &setting : session.program.settings)
      if (setting->origin == kRecordedOrigin)
        progress.line(
            fmt::format("keeping `{} {}`, as the run began", setting->name, setting->value));
    if (!correctedSince.empty() && !session.complete())
      warn(fmt::format(
          "{} was trained by release {}, and release {} compiles its script otherwise, "
          "as its CHANGELOG.md says. The run goes on from its whole checkpoint, but may "
          "not end on the bits that release {} would give",
          folder.path().string(), correctedSince, session.identity.release, correctedSince));
  }

  void announce() {
    const Executor &executor = session.executor;
    const int threads = session.pool.size();
    progress.line(
        fmt::format("training {} on {}: {} {}, {} steps, {}, in {}", session.program.model,
                    session.program.dataset->name, session.data.train.size(),
                    session.data.train.windowStarts > 0 ? "windows" : "rows", stepper.totalSteps(),
                    executor.gpu() ? executor.deviceName()
                                   : fmt::format("{} thread{}", threads, threads == 1 ? "" : "s"),
                    folder.path().string()));
    if (session.team)
      progress.line(fmt::format("{} ranks share each batch", session.team->size()));
    if (!executor.deviceChoice().empty())
      progress.line(executor.deviceChoice());
    if (session.feeder.streams())
      progress.line("the data does not fit the GPU's free memory, so it is copied batch by batch");
  }

  /// A model that only the compiler has changed does not keep a run from going on.
  void acceptCorrections(Identity &earlier) {
    if (earlier.release == session.identity.release || session.identity.hasModelOf(earlier))
      return;
    if (manifest.hasSourceOf(session.program) ||
        (manifest.earlierIdentity() && options.recordsSameProgram &&
         options.recordsSameProgram(folder.path()))) {
      earlier.adopt(Identity::kModel, session.identity);
      correctedSince = earlier.release;
    }
  }

  void checkResumable(const std::optional<schema::CheckpointT> &checkpoint) {
    const std::string name = folder.path().string();
    if (checkpoint) {
      Identity earlier = identityOf(*checkpoint);
      acceptCorrections(earlier);
      if (options.continuesEarlierTrain &&
          session.identity.valueOf(Identity::kStart) != earlier.valueOf(Identity::kStart))
        fail("cannot resume {}: the `train` before it now ends on other weights; move that folder "
             "away to train on from them",
             name);
      // The script may since have saved the result over the weights that it loads.
      if ((checkpoint->loop->stopped_early || checkpoint->loop->step == stepper.totalSteps()) &&
          session.identity.adopt(Identity::kStart, earlier))
        warn(fmt::format("the starting weights have changed, but {} is complete, so its result "
                         "stands",
                         name));
      session.identity.requireSameAs(earlier, name);
      if (checkpoint->loop->step > stepper.totalSteps())
        fail("cannot resume {}: it has reached step {}, but is now to end at step {}", name,
             checkpoint->loop->step, stepper.totalSteps());
    } else if (folder.holdsRun()) {
      // Starting over loses nothing only if this same run died before its first checkpoint.
      auto earlier = manifest.earlierIdentity();
      if (!earlier || manifest.earlierStep() != 0)
        fail("cannot resume {}: it has no checkpoint", name);
      acceptCorrections(*earlier);
      session.identity.requireSameAs(*earlier, name);
    }
  }

  /// Returns early if a step diverges or a checkpoint fails. Either way the stepper has settled.
  std::optional<Divergence> trainUntil(int64_t lastStep) {
    while (!session.complete() && stepper.step < lastStep && !interrupts.requested() &&
           !queue.hasFailed()) {
      if (auto divergence = stepper.advance())
        return divergence;
      const auto now = Clock::now();
      progress.update(stepper.step, stepper.rowsDone, now);
      const bool saves = training.checkpoint_every > 0 ? due(training.checkpoint_every)
                                                       : now - savedAt >= kCheckpointInterval;
      if (!saves && !observes())
        continue;
      if (auto divergence = stepper.settle())
        return divergence;
      const bool lowestLoss = observe();
      if (saves || lowestLoss)
        saveInBackground(/*askedFor=*/saves && training.checkpoint_every > 0);
    }
    return stepper.settle();
  }

  bool due(int64_t interval) const { return stepper.step % interval == 0; }
  /// Whether `observe` has anything to do.
  bool observes() const {
    return session.complete() || session.checksStopping() || due(intervals.log) ||
           due(intervals.evaluation);
  }

  /// Does what is due after a step. Says whether it logged the lowest validation loss so far.
  bool observe() {
    std::optional<SplitMetrics> validation;
    if (session.checksStopping())
      validation = session.checkStopping();
    session.chooseResult();
    std::vector<SplitMetrics> report;
    if (session.complete() || due(intervals.log))
      report.push_back(stepper.sums.take("train"));
    const bool lowestLoss = (session.complete() || due(intervals.evaluation)) &&
                            evaluate(report, std::move(validation));
    publish(report);
    return lowestLoss;
  }

  /// Adds the `val` and `test` metrics. Says whether the validation loss is the lowest so far.
  bool evaluate(std::vector<SplitMetrics> &report, std::optional<SplitMetrics> validation) {
    loop.evaluated_step = stepper.step;
    if (!validation)
      validation = session.validate();
    if (validation)
      report.push_back(*validation);
    if (session.data.test.size() != 0)
      report.push_back(session.evaluator.evaluate(session.data.test, "test"));

    const double loss = validation ? lossOf(*validation) : NAN;
    if (std::isnan(loss) || (loop.kept_step >= 0 && loss >= loop.kept_loss))
      return false;
    loop.kept_loss = loss;
    loop.kept_step = stepper.step;
    return true;
  }

  void publish(const std::vector<SplitMetrics> &report) {
    if (report.empty())
      return;
    std::string line =
        fmt::format("epoch {}  step {}/{}", session.epoch(), stepper.step, stepper.totalSteps());
    for (const SplitMetrics &split : report) {
      const LogLine logged{split, stepper.step, session.epoch()};
      folder.log(logged);
      listener.send(logged);
      line += "  " + toText(split);
      session.remember(split);
    }
    progress.line(line);
  }

  /// One that was `askedFor` waits for all before it, so a kill costs two intervals at most.
  void saveInBackground(bool askedFor) {
    const Stopwatch watch(heldUp);
    // A budget has room for one copy of the state at most.
    if (askedFor || session.program.memory > 0)
      queue.finish();
    schema::CheckpointT index = describe();
    queue.makeRoom(index);
    if (std::optional<std::vector<Tensor>> tensors = session.copyTensors(index))
      queue.push({std::move(index), session.latestMetrics(), std::move(*tensors)});
    else
      saveWithoutCopy();
    savedAt = Clock::now();
  }

  /// Returns once this step is on the disk. `again` replaces a checkpoint that it already has.
  void saveAndWait(bool again = false) {
    const Stopwatch watch(heldUp);
    queue.finish();
    if (again || savedStep != stepper.step)
      saveWithoutCopy();
  }

  void saveWithoutCopy() {
    queue.finish();
    store(describe(), session.latestMetrics(), [this](size_t position, const WordSink &sink) {
      session.streamTensorAt(position, sink);
    });
  }

  schema::CheckpointT describe() {
    loop.metrics_bytes = folder.logBytes();
    return session.describe();
  }

  /// On the queue's thread.
  void store(Snapshot snapshot) {
    store(snapshot.index, snapshot.metrics, [&](size_t position, const WordSink &sink) {
      sink(std::exchange(snapshot.tensors[position].words, {}));
    });
  }

  /// Each file is on the disk before the one that relies on it: log, checkpoint, manifest.
  void store(const schema::CheckpointT &index, const std::vector<SplitMetrics> &metrics,
             const std::function<void(size_t, const WordSink &)> &writeTensor) {
    folder.syncLog();
    folder.requireInPlace();
    writeCheckpoint(folder.checkpointFile(index.loop->step), index, writeTensor);
    savedStep = index.loop->step;
    manifest.setMetrics(metrics);
    manifest.setSkippedSteps(index.loop->skipped_steps);
    writeManifest("running", savedStep);
    folder.prune(index.loop->kept_step);
  }

  /// The step has already spoilt the state in place. Determinism gets the state before it back.
  [[noreturn]] void failNonFinite(const Divergence &divergence) {
    progress.mute();
    listener.mute();
    queue.finish();
    folder.requireInPlace();
    const std::filesystem::path file = folder.checkpointFile(savedStep);
    if (savedStep >= 0)
      session.restore(file, readCheckpointIndex(file));
    else
      session.restart();
    folder.rewind(savedStep, loop.metrics_bytes);
    if (!trainUntil(divergence.step - 1))
      saveAndWait();
    queue.finish();
    // An interrupt may have ended the replay early.
    if (options.inspectNonFinite && stepper.step + 1 == divergence.step)
      options.inspectNonFinite(session.executor, stepper.nextCall());
    fail("step {} made {} NaN or infinite; try a lower `lr`, `clip_grad` or smaller inputs{}. The "
         "last good state is in {}",
         divergence.step, divergence.culprit,
         options.inspectNonFinite
             ? ""
             : ", or add `--resume --check-numerics` to `voltaic run` to find the operation",
         folder.checkpointFile(savedStep).string());
  }

  Outcome takeOutcome() {
    if (session.complete())
      return loop.stopped_early ? Outcome::StoppedEarly : Outcome::Finished;
    return interrupts.take() ? Outcome::Interrupted : Outcome::Paused;
  }

  TrainResult end() {
    // A run of no steps, or one shortened to where it had paused, has not made its last report.
    std::vector<SplitMetrics> report;
    const auto isOpen = [](const MetricSums::Mean &mean) { return mean.weight != 0; };
    if (session.complete() && std::ranges::any_of(stepper.sums.means, isOpen))
      report.push_back(stepper.sums.take("train"));
    const bool unevaluated = session.complete() && loop.evaluated_step != stepper.step;
    if (unevaluated)
      evaluate(report, std::nullopt);
    publish(report);
    saveAndWait(/*again=*/unevaluated || !report.empty());

    TrainResult result;
    result.outcome = takeOutcome();
    result.step = stepper.step;
    result.totalSteps = stepper.totalSteps();
    result.folder = folder.path();
    result.isReproducible = session.identity.valueOf(Identity::kKernels).empty();
    result.encoding = session.data.encoding;
    if (session.team)
      progress.line(fmt::format("rank 0 spent {:.3g} s exchanging with the others",
                                session.team->exchangeTime.count()));
    if (stepper.skippedSteps > 0)
      progress.line(fmt::format("skipped {} of {} steps for a NaN or an infinity",
                                stepper.skippedSteps, stepper.step));
    if (stepper.step > 0 && stepper.skippedSteps == stepper.step)
      warn("every step made a NaN or an infinity and was skipped, so nothing has been learnt");
    if (session.restoresBest())
      progress.line(fmt::format("{}; restoring the weights of step {}",
                                loop.stopped_early ? "stopped early" : "the loss has been lower",
                                loop.best_step));
    Session::Result last = session.concludeFrom(folder.checkpointFile(savedStep));
    result.weights = std::move(last.weights);
    result.metrics = std::move(last.metrics);
    result.fingerprint = fingerprint(result.weights);
    folder.requireInPlace();
    if (result.complete())
      writeWeights(folder.weightsFile(), result.weights, result.encoding);
    manifest.setMetrics(result.metrics);
    manifest.setCheckpointTime(heldUp);
    writeManifest(statusName(result.outcome), result.step, result.fingerprint);
    return result;
  }

  Session &session;
  Stepper &stepper;
  schema::LoopStateT &loop;
  const schema::TrainingT &training;
  const RunOptions &options;
  const Intervals intervals;
  Interrupts interrupts;
  RunFolder folder;
  RunManifest manifest;
  MetricsListener listener;
  Progress progress;
  /// The release that trained the run so far, if it compiled the script otherwise.
  std::string correctedSince;
  /// Of the newest checkpoint on the disk.
  int64_t savedStep = -1;
  Clock::time_point savedAt = Clock::now();
  /// By checkpoints.
  Clock::duration heldUp{};
  /// From a `push` to the next `finish`, `manifest` and `savedStep` belong to its thread.
  CheckpointQueue queue{[this](Snapshot snapshot) { store(std::move(snapshot)); }};
};

} // namespace

TrainResult train(const Artifact &artifact, const schema::ProgramT &program,
                  const RunOptions &options, const Weights &start, int trainIndex) {
  const schema::Device device = options.device.value_or(requireTraining(program, artifact).device);
  requireMasksKept(start, artifact);
  const std::unique_ptr<World> world = World::join(artifact);
  // Asking for the default involves all ranks, whatever flags each has.
  const int share = world ? world->defaultThreads() : 0;
  const int threads = options.threads > 0 ? options.threads : share;
  // A new run gets its folder only once the data has been read, so that an error leaves none.
  std::optional<RunFiles> first;
  if (options.resume && (!world || world->leads()))
    first.emplace(chooseRunFolder(options, program.source_name));
  schema::ProgramT resolved = program;
  if (first) {
    const RunFiles own(first->folderOfTrain(trainIndex));
    resolved = withEncodingOfRun(withRecordedDefaults(program, own, *first), own);
  }
  Session session(artifact, resolved, start, trainIndex, threads, device, world.get());
  if (world && !world->leads()) {
    session.team->serve();
    TrainResult none;
    none.isOfOtherRank = true;
    return none;
  }
  if (!options.dataWarningsShown)
    std::ranges::for_each(session.data.warnings, warn);

  try {
    if (!first)
      first.emplace(chooseRunFolder(options, program.source_name));
    return Run(session, first->folderOfTrain(trainIndex), options).run();
  } catch (const std::filesystem::filesystem_error &error) {
    throw Error(explain(error));
  }
}

} // namespace voltaic::rt
