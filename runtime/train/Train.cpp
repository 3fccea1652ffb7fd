#include "runtime/train/Train.h"

#include "runtime/formats/Formats.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Interrupts.h"
#include "runtime/support/Json.h"
#include "runtime/train/MetricsListener.h"
#include "runtime/train/Progress.h"
#include "runtime/train/RunWriter.h"
#include "runtime/train/StartingWeights.h"

namespace voltaic::rt {
namespace {

using Clock = Progress::Clock;

constexpr auto kCheckpointInterval = std::chrono::minutes(1);

/// Reports come once an epoch. If epochs are both tiny and many, they come every 2, 5, 10, 20, ...
/// epochs: the first of these that makes 100 steps, or at most 100 reports.
int64_t defaultInterval(int64_t stepsPerEpoch, int64_t totalSteps) {
  for (int64_t decade = stepsPerEpoch;; decade *= 10)
    for (int64_t interval : {decade, 2 * decade, 5 * decade})
      if (interval >= 100 || totalSteps <= 100 * interval)
        return interval;
}

std::string explain(const std::filesystem::filesystem_error &error) {
  return fmt::format("cannot use {}: {}", error.path1().string(), error.code().message());
}

/// Throws unless the folder is new or holds this same run. `checkpoint` is the folder's newest.
/// Returns the release that trained the run so far if that compiled its script differently, and
/// otherwise an empty string.
std::string requireResumable(Trainer &trainer, const RunWriter &writer,
                             const std::optional<schema::CheckpointT> &checkpoint,
                             const RunOptions &options) {
  Identity &identity = trainer.identity;
  const int64_t totalSteps = trainer.stepper.state.totalSteps;
  std::string correctedSince;
  // A run may go on if its script is the same and only the compiler has changed the model.
  const auto acceptCorrections = [&](Identity &earlier) {
    if (!identity.mayCorrect(earlier))
      return;
    if (writer.manifest.hasSourceOf(trainer.program) ||
        (writer.manifest.earlierIdentity && options.recordsSameProgram &&
         options.recordsSameProgram(writer.folder.path()))) {
      earlier.adopt(Identity::kModel, identity);
      correctedSince = earlier.release;
    }
  };

  const std::string name = writer.folder.path().string();
  if (checkpoint) {
    Identity earlier = identityOf(*checkpoint);
    acceptCorrections(earlier);
    if (options.continuesEarlierTrain &&
        identity.valueOf(Identity::kStart) != earlier.valueOf(Identity::kStart))
      fail("cannot resume {}: the `train` before it now ends on other weights; move that folder "
           "away to train on from them",
           name);
    // The script may since have saved the result over the weights that it loads.
    if ((checkpoint->loop->stopped_early || checkpoint->loop->step == totalSteps) &&
        identity.adopt(Identity::kStart, earlier))
      warn(fmt::format("the starting weights have changed, but {} is complete, so its result "
                       "stands",
                       name));
    identity.requireSameAs(earlier, name);
    if (checkpoint->loop->step > totalSteps)
      fail("cannot resume {}: it has reached step {}, but is now to end at step {}", name,
           checkpoint->loop->step, totalSteps);
  } else if (writer.folder.holdsRun()) {
    // Starting over loses nothing only if this same run died before its first checkpoint.
    auto earlier = writer.manifest.earlierIdentity;
    if (!earlier || writer.manifest.earlierStep != 0)
      fail("cannot resume {}: it has no checkpoint", name);
    acceptCorrections(*earlier);
    identity.requireSameAs(*earlier, name);
  }
  return correctedSince;
}

class RunLoop {
public:
  RunLoop(Trainer &trainer, const std::filesystem::path &path, const RunOptions &options)
      : trainer(trainer), stepper(trainer.stepper), state(stepper.state), loop(trainer.loop),
        training(*trainer.program.training), options(options),
        evalEvery(training.eval_every > 0 ? training.eval_every
                                          : defaultInterval(state.stepsPerEpoch, state.totalSteps)),
        logEvery(training.log_every > 0 ? training.log_every : evalEvery),
        writer(trainer, path, options.resume), folder(writer.folder), manifest(writer.manifest),
        listener(options.onMetrics, path), progress(state.totalSteps, options.quiet) {}

  TrainResult run() {
    open();
    try {
      begin();
      if (const auto divergence = trainUntil(options.stopAfter.value_or(state.totalSteps)))
        failNonFinite(*divergence);
      return end();
    } catch (const DeviceError &error) {
      writer.salvageCheckpoints(error);
      const std::string message =
          writer.savedStep < 0 ? error.what()
                               : fmt::format("{}. `--resume` continues from {}, on either device",
                                             error.what(), writer.savedFile().string());
      writer.recordFailure(message);
      throw DeviceError(message);
    } catch (const Error &error) {
      writer.salvageCheckpoints(error);
      writer.recordFailure(error.what());
      throw;
    } catch (const std::filesystem::filesystem_error &error) {
      writer.salvageCheckpoints(error);
      writer.recordFailure(explain(error));
      throw;
    }
  }

private:
  /// Changes the folder only if the run may go on in it.
  void open() {
    manifest.requireKnownVersion();
    const std::optional<schema::CheckpointT> checkpoint = folder.findCheckpoint();
    correctedSince = requireResumable(trainer, writer, checkpoint, options);
    manifest.setAsideIfDamaged();
    if (checkpoint) {
      writer.savedStep = checkpoint->loop->step;
      trainer.restore(writer.savedFile(), *checkpoint);
    } else if (options.resume) {
      trainer.restart();
    }
    manifest.describe(*trainer.device, trainer.program, trainer.identity, trainer.data,
                      state.totalSteps);
    manifest.setMetrics(trainer.latestMetrics());
    manifest.setSkippedSteps(state.skippedSteps);
    writer.writeManifest("running", state.step);
  }

  void begin() {
    const bool resumes = writer.savedStep >= 0;
    folder.rewind(writer.savedStep, loop.metrics_bytes);
    if (!trainer.start.empty())
      writer.saveStart();
    // A run that is made longer is no longer described by its final weights.
    if (!trainer.complete())
      std::filesystem::remove(folder.weightsFile());
    announce();
    for (const std::string &note : stepper.notes)
      progress.line(note);
    if (!resumes)
      return;
    progress.line(fmt::format("resuming after step {}", state.step));
    for (const auto &setting : trainer.program.settings)
      if (setting->origin == kRecordedOrigin)
        progress.line(
            fmt::format("keeping `{} {}`, as the run began", setting->name, setting->value));
    if (!correctedSince.empty() && !trainer.complete())
      warn(fmt::format(
          "{} was trained by release {}, and release {} compiles its script otherwise, "
          "as its CHANGELOG.md says. The run goes on from its whole checkpoint, but may "
          "not end on the bits that release {} would give",
          folder.path().string(), correctedSince, trainer.identity.release, correctedSince));
  }

  void announce() {
    const DeviceInfo &info = trainer.device->info();
    progress.line(fmt::format(
        "training {} on {}: {} {}, {} steps, {}, in {}", trainer.program.model,
        trainer.program.dataset->name, trainer.data.train.size(),
        trainer.data.train.windowStarts > 0 ? "windows" : "rows", state.totalSteps,
        info.isHost() ? counted(info.threads, "thread") : info.name, folder.path().string()));
    if (trainer.group)
      progress.line(fmt::format("{} ranks share each batch", trainer.group->ranks()));
    if (!trainer.device->choice.empty())
      progress.line(trainer.device->choice);
    if (trainer.feeder->streams())
      progress.line("the data does not fit the GPU's free memory, so it is copied batch by batch");
  }

  /// Returns early if a step diverges or a checkpoint fails. No step is in flight afterwards.
  std::optional<Divergence> trainUntil(int64_t lastStep) {
    while (!trainer.complete() && state.step < lastStep && !interrupts.requested() &&
           !writer.hasFailed()) {
      if (auto divergence = stepper.submit())
        return divergence;
      const auto now = Clock::now();
      progress.update(state.step, stepper.rowsDone, now);
      const bool saves = training.checkpoint_every > 0
                             ? due(training.checkpoint_every)
                             : now - writer.savedAt >= kCheckpointInterval;
      if (!saves && !observes())
        continue;
      if (auto divergence = stepper.wait())
        return divergence;
      const bool lowestLoss = observe();
      if (saves || lowestLoss)
        writer.saveInBackground(/*askedFor=*/saves && training.checkpoint_every > 0);
    }
    return stepper.wait();
  }

  bool due(int64_t interval) const { return state.step % interval == 0; }
  /// Whether `observe` has anything to do.
  bool observes() const {
    return trainer.complete() || trainer.checksStopping() || due(logEvery) || due(evalEvery);
  }

  /// Does what is due after a step. Says whether it logged the lowest validation loss so far.
  bool observe() {
    std::optional<SplitMetrics> validation;
    if (trainer.checksStopping())
      validation = trainer.checkStopping();
    trainer.chooseResult();
    std::vector<SplitMetrics> report;
    if (trainer.complete() || due(logEvery))
      report.push_back(stepper.sums->take("train"));
    const bool lowestLoss =
        (trainer.complete() || due(evalEvery)) && evaluate(report, std::move(validation));
    publish(report);
    return lowestLoss;
  }

  /// Adds the `val` and `test` metrics. Says whether the validation loss is the lowest so far.
  bool evaluate(std::vector<SplitMetrics> &report, std::optional<SplitMetrics> validation) {
    loop.evaluated_step = state.step;
    if (!validation)
      validation = trainer.validate();
    if (validation)
      report.push_back(*validation);
    if (trainer.data.test.size() != 0)
      report.push_back(trainer.evaluator.evaluate(trainer.data.test, "test"));

    const double loss = validation ? lossOf(*validation) : NAN;
    if (std::isnan(loss) || (loop.kept_step >= 0 && loss >= loop.kept_loss))
      return false;
    loop.kept_loss = loss;
    loop.kept_step = state.step;
    return true;
  }

  void publish(const std::vector<SplitMetrics> &report) {
    if (report.empty())
      return;
    std::string line =
        fmt::format("epoch {}  step {}/{}", trainer.epoch(), state.step, state.totalSteps);
    for (const SplitMetrics &split : report) {
      const LogLine logged{split, state.step, trainer.epoch()};
      folder.log(logged);
      listener.send(logged);
      line += "  " + toText(split);
      trainer.remember(split);
    }
    progress.line(line);
  }

  /// The step has overwritten the state. Training is deterministic, so replaying from the last
  /// checkpoint recovers the state before it.
  [[noreturn]] void failNonFinite(const Divergence &divergence) {
    progress.mute();
    listener.mute();
    writer.finish();
    folder.requireInPlace();
    const std::filesystem::path file = writer.savedFile();
    if (writer.savedStep >= 0) {
      trainer.restore(file, readCheckpointIndex(file));
    } else {
      if (!trainer.identity.valueOf(Identity::kStart).empty())
        trainer.start = readSafetensors(folder.startFile());
      trainer.restart();
      trainer.start.clear();
    }
    folder.rewind(writer.savedStep, loop.metrics_bytes);
    if (!trainUntil(divergence.step - 1))
      writer.saveAndWait();
    writer.finish();
    // An interrupt may have ended the replay early.
    if (options.inspectNonFinite && state.step + 1 == divergence.step)
      options.inspectNonFinite(*trainer.device, stepper.nextCall());
    fail("{}; try a lower `lr`, `clip_grad` or smaller inputs{}. The last good state is in {}",
         divergence.describe(),
         options.inspectNonFinite
             ? ""
             : ", or add `--resume --check-numerics` to `voltaic run` to find the operation",
         writer.savedFile().string());
  }

  Outcome takeOutcome() {
    if (trainer.complete())
      return loop.stopped_early ? Outcome::StoppedEarly : Outcome::Finished;
    return interrupts.take() ? Outcome::Interrupted : Outcome::Paused;
  }

  TrainResult end() {
    // A run of no steps, or one shortened to where it had paused, has not made its last report.
    std::vector<SplitMetrics> report;
    const auto isOpen = [](const MetricSums::Mean &mean) { return mean.weight != 0; };
    if (trainer.complete() && std::ranges::any_of(stepper.sums->means, isOpen))
      report.push_back(stepper.sums->take("train"));
    const bool unevaluated = trainer.complete() && loop.evaluated_step != state.step;
    if (unevaluated)
      evaluate(report, std::nullopt);
    publish(report);
    writer.saveAndWait(/*again=*/unevaluated || !report.empty());

    TrainResult result;
    result.outcome = takeOutcome();
    result.step = state.step;
    result.totalSteps = state.totalSteps;
    result.folder = folder.path();
    result.isReproducible = trainer.identity.valueOf(Identity::kKernels).empty();
    result.preprocessing = trainer.data.preprocessing;
    if (trainer.group)
      progress.line(fmt::format("rank 0 spent {:.3g} s exchanging with the others",
                                trainer.group->exchangeTime.count()));
    if (state.skippedSteps > 0)
      progress.line(fmt::format("skipped {} of {} steps for a NaN or an infinity",
                                state.skippedSteps, state.step));
    if (state.step > 0 && state.skippedSteps == state.step)
      warn("every step made a NaN or an infinity and was skipped, so nothing has been learnt");
    if (trainer.restoresBest())
      progress.line(fmt::format("{}; restoring the weights of step {}",
                                loop.stopped_early ? "stopped early" : "the loss has been lower",
                                loop.best_step));
    Trainer::Result last = trainer.concludeFrom(writer.savedFile());
    result.weights = std::move(last.weights);
    result.metrics = std::move(last.metrics);
    result.fingerprint = fingerprint(result.weights);
    folder.requireInPlace();
    if (result.complete())
      writeWeights(folder.weightsFile(), result.weights, result.preprocessing);
    manifest.setMetrics(result.metrics);
    manifest.setCheckpointTime(writer.stalled);
    writer.writeManifest(statusName(result.outcome), result.step, result.fingerprint);
    return result;
  }

  Trainer &trainer;
  Stepper &stepper;
  const TrainState &state;
  schema::LoopStateT &loop;
  const schema::TrainingT &training;
  const RunOptions &options;
  /// The intervals, in steps. What is logged follows these alone, and never the clock.
  const int64_t evalEvery, logEvery;
  Interrupts interrupts;
  RunWriter writer;
  RunFolder &folder;
  RunManifest &manifest;
  MetricsListener listener;
  Progress progress;
  /// The release that trained the run so far, if it compiled the script differently.
  std::string correctedSince;
};

} // namespace

TrainResult train(const Artifact &artifact, const schema::ProgramT &program,
                  const RunOptions &options, Weights start, int trainIndex) {
  const schema::Device wanted = options.device.value_or(requireTraining(program, artifact).device);
  requireMasksKept(start, artifact);
  const std::unique_ptr<World> world = World::join(artifact);
  // All ranks must take part in finding the default, even one that has `--threads`.
  const int usual = world ? world->defaultThreads() : 0;
  const int threads = options.threads > 0 ? options.threads : usual;
  // A new run gets its folder only once the data has been read, so that an error leaves none.
  std::optional<RunFiles> first;
  if (options.resume && (!world || world->leads()))
    first.emplace(chooseRunFolder(options, program.source_name));
  schema::ProgramT resolved = program;
  if (first) {
    const RunFiles own(first->folderOfTrain(trainIndex));
    resolved = withPreprocessingOfRun(withRecordedDefaults(program, own, *first), own);
  }
  // The device is opened before the data is read, so that the lack of a GPU is reported at once.
  Trainer trainer(options.openDevice(artifact, threadsWithinBudget(artifact, threads), wanted),
                  resolved, std::move(start), trainIndex, threads, world.get(),
                  /*restarts=*/!options.resume && (!world || world->leads()));
  if (world && !world->leads()) {
    trainer.start.clear();
    trainer.group->serve();
    TrainResult none;
    none.isOfOtherRank = true;
    return none;
  }
  if (!options.dataWarningsShown)
    std::ranges::for_each(trainer.data.warnings, warn);

  try {
    if (!first)
      first.emplace(chooseRunFolder(options, program.source_name));
    return RunLoop(trainer, first->folderOfTrain(trainIndex), options).run();
  } catch (const std::filesystem::filesystem_error &error) {
    throw Error(explain(error));
  }
}

std::string_view statusName(Outcome outcome) {
  constexpr std::array kNames = {"finished", "stopped_early", "paused", "interrupted"};
  return kNames[static_cast<size_t>(outcome)];
}

void printResult(const TrainResult &result, bool json) {
  if (result.isOfOtherRank)
    return;
  if (json) {
    fmt::print("{}\n", toText(Json{{"status", statusName(result.outcome)},
                                   {"step", result.step},
                                   {"total_steps", result.totalSteps},
                                   {"metrics", metricsToJson(result.metrics)},
                                   {"fingerprint", result.fingerprint},
                                   {"reproducible", result.isReproducible},
                                   {"run_dir", result.folder.string()}}));
  } else {
    if (result.complete())
      printMetrics(result.metrics, false);
    else
      fmt::print("{} after step {} of {}; continue with --resume\n", statusName(result.outcome),
                 result.step, result.totalSteps);
    fmt::print("fingerprint: {}{}\n", result.fingerprint,
               result.isReproducible ? "" : " (with oneDNN, which does not promise the same bits)");
  }
  std::fflush(stdout);
}

} // namespace voltaic::rt
