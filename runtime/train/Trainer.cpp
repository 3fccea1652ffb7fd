#include "runtime/train/Trainer.h"

#include "runtime/runs/Recipe.h"
#include "runtime/step/Predictions.h"

#include <future>

namespace voltaic::rt {
namespace {

Identity identify(const Trainer &trainer, int trainIndex, const std::string &startFingerprint) {
  const schema::TrainingT &training = *trainer.program.training;
  Identity identity = identityOfCode(trainer.device->artifact());
  const auto add = [&](const char *name, const auto &value) {
    identity.facts.emplace_back(name, fmt::to_string(value));
  };
  add(Identity::kData, trainer.data.hash());
  if (!trainer.start.empty())
    add(Identity::kStart, startFingerprint);
  add(Identity::kStatement, trainIndex + 1);
  add("seed", training.seed);
  add("rows per step", training.rows_per_step);
  add("shuffle", trainer.program.dataset->shuffle);
  add(Identity::kDropLast, trainer.stepper.skippedRows() > 0);
  add("validation rows", trainer.data.val.size());
  // A run whose steps do not depend on its length may be made longer.
  if (trainer.stepper.reads(schema::Role::TotalSteps))
    add("steps of the schedule", trainer.stepper.state.totalSteps);
  if (trainer.stepper.reads(schema::Role::LearningRate))
    add("lr", training.lr);
  if (training.patience > 0) {
    add("early_stopping", training.scales_min_delta
                              ? fmt::to_string(training.patience)
                              : fmt::format("{} {}", training.patience, training.min_delta));
    add("eval_every", training.eval_every);
  }
  for (const auto &setting : trainer.program.settings)
    identity.settings.emplace_back(setting->name, setting->value);
  return identity;
}

double watchedLossOf(const std::optional<SplitMetrics> &validation,
                     const MetricSums::Mean &training) {
  return validation ? lossOf(*validation) : training.sum / training.weight;
}

/// The loss must fall by this much to renew early stopping's patience. A fixed default would stop a
/// loss of a small scale while it is still falling fast.
double minGain(const schema::TrainingT &training, const schema::LoopStateT &loop) {
  constexpr double kShareOfFirstLoss = 1e-3;
  return training.scales_min_delta
             ? std::min(training.min_delta, kShareOfFirstLoss * std::abs(loop.first_loss))
             : training.min_delta;
}

} // namespace

Trainer::Trainer(std::unique_ptr<Device> opened, const schema::ProgramT &program, Weights start,
                 int trainIndex, int threads, World *world, bool restarts)
    : program(program), start(std::move(start)), device(std::move(opened)),
      data(loadData(device->artifact(), *program.dataset, program.training->seed, threads)),
      group(world ? std::make_shared<ProcessGroup>(*world, *device, data) : nullptr),
      feeder(group ? std::shared_ptr<Feeder>(group) : device->feed(data.splits())),
      stepper(*feeder, data, program, trainIndex),
      evaluator(*feeder, data, *program.dataset, program.training->seed) {
  std::future<std::string> hashing = std::async([this] { return fingerprint(this->start); });
  if (restarts)
    restart();
  identity = identify(*this, trainIndex, hashing.get());
}

void Trainer::restart() {
  stepper.start(start);
  if (group)
    group->noteNewState();
  loop = {};
  bestWeights.clear();
}

schema::CheckpointT Trainer::describe() {
  if (!stepper.isIdle())
    throw std::logic_error("a checkpoint must not hold steps that have not been checked");
  loop.watched_sum = stepper.watchedLoss.sum;
  loop.watched_weight = stepper.watchedLoss.weight;
  loop.records = stepper.sums->records;
  loop.means.clear();
  for (const MetricSums::Mean &mean : stepper.sums->means)
    append(loop.means) = {{}, mean.name, mean.sum, mean.weight};
  return makeCheckpointIndex(device->artifact().manifest(), identity, data.preprocessing,
                             stepper.state, loop, bestWeights);
}

Tensor Trainer::tensorAt(size_t position) {
  const auto &state = device->artifact().manifest().state;
  return position < state.size() ? getTensor(*device, *state[position])
                                 : bestWeights[position - state.size()];
}

void Trainer::streamTensorAt(size_t position, const ByteSink &sink) {
  const auto &state = device->artifact().manifest().state;
  if (position >= state.size())
    return sink(bestWeights[position - state.size()].bytes);
  streamTensor(*device, position, sink);
}

std::optional<std::vector<Tensor>> Trainer::copyTensors(const schema::CheckpointT &index) {
  // Half of the memory is left for the data and for other programs.
  static const uint64_t allowed = memoryLimit() / 2;
  uint64_t needed = tensorBytes(index);
  if (const DeviceInfo &info = device->info(); info.isHost()) {
    if (!budgetHasRoom(device->artifact(), info.threads, needed))
      return std::nullopt;
    needed += info.stateBytes + info.arenaBytes;
  }
  if (needed > allowed)
    return std::nullopt;
  try {
    std::vector<Tensor> tensors;
    for (size_t position = 0; position < index.tensors.size(); ++position)
      tensors.push_back(tensorAt(position));
    return tensors;
  } catch (const std::bad_alloc &) {
    return std::nullopt;
  }
}

void Trainer::restore(const std::filesystem::path &file, const schema::CheckpointT &index) {
  const auto &state = device->artifact().manifest().state;
  if (!holdsStateOf(index, device->artifact().manifest()) ||
      index.loop->records.size() != stepper.sums->records.size())
    fail("{} does not hold the tensors and metrics of this model", file.string());

  // The checkpoint replaces all the starting weights.
  start.clear();
  restart();
  readCheckpointTensors(file, index, [&](size_t position, const ByteSource &source) {
    if (position < state.size())
      device->importBlocks(position, source);
    else
      bestWeights.push_back(readStoredTensor(*index.tensors[position], source));
  });
  loop = *index.loop;
  stepper.state.restore(loop);
  stepper.sums->records = loop.records;
  stepper.watchedLoss = {{}, loop.watched_sum, loop.watched_weight};
  // Another release may choose other metrics for the same script.
  for (MetricSums::Mean &mean : stepper.sums->means)
    if (const auto stored = std::ranges::find(loop.means, mean.name, &schema::OpenMeanT::name);
        stored != loop.means.end())
      mean = {mean.name, (*stored)->sum, (*stored)->weight};
  if (index.total_steps != stepper.state.totalSteps)
    chooseResult();
}

int64_t Trainer::epoch() const {
  return (stepper.state.step + stepper.state.stepsPerEpoch - 1) / stepper.state.stepsPerEpoch;
}

std::optional<SplitMetrics> Trainer::validate() {
  if (data.val.size() == 0)
    return std::nullopt;
  return evaluator.evaluate(data.val, "val");
}

bool Trainer::checksStopping() const {
  const schema::TrainingT &training = *program.training;
  // Patience counts epochs, even if reports come less often than that.
  const int64_t interval =
      training.eval_every > 0 ? training.eval_every : stepper.state.stepsPerEpoch;
  return training.patience > 0 && stepper.state.step % interval == 0;
}

std::optional<SplitMetrics> Trainer::checkStopping() {
  std::optional<SplitMetrics> validation = validate();
  const double loss = watchedLossOf(validation, std::exchange(stepper.watchedLoss, {}));
  if (loop.best_step >= 0 && std::isinf(loop.reference_loss))
    loop.reference_loss = loop.best_loss;
  if (loss < (loop.best_step < 0 ? INFINITY : loop.best_loss)) {
    if (loop.best_step < 0)
      loop.first_loss = loss;
    loop.best_loss = loss;
    loop.best_step = stepper.state.step;
    bestWeights.clear();
    bestWeights = getWeights(*device);
  }
  if (loss < loop.reference_loss - minGain(*program.training, loop)) {
    loop.reference_loss = loss;
    loop.checks_since_best = 0;
  } else if (++loop.checks_since_best >= program.training->patience) {
    loop.stopped_early = true;
  }
  return validation;
}

void Trainer::chooseResult() {
  loop.ends_on_best = false;
  if (!complete() || loop.stopped_early || loop.best_step < 0 ||
      loop.best_step == stepper.state.step)
    return;
  // Early stopping's own state stays as it is, since the run may yet be made longer.
  loop.ends_on_best =
      checksStopping() || !(watchedLossOf(validate(), stepper.watchedLoss) < loop.best_loss);
}

void Trainer::remember(const SplitMetrics &split) {
  std::erase_if(loop.latest, [&](const auto &value) { return value->split == split.split; });
  for (const Metric &metric : split.metrics)
    append(loop.latest) = {{}, split.split, metric.name, metric.value};
}

std::vector<SplitMetrics> Trainer::latestMetrics() const {
  std::vector<SplitMetrics> splits = {{"train", {}}, {"val", {}}, {"test", {}}};
  for (SplitMetrics &split : splits)
    for (const auto &value : loop.latest)
      if (value->split == split.split)
        split.metrics.push_back({value->name, value->value});
  std::erase_if(splits, [](const SplitMetrics &split) { return split.metrics.empty(); });
  return splits;
}

Trainer::Result Trainer::conclude() {
  if (!restoresBest())
    return {getWeights(*device), latestMetrics()};
  setWeights(*device, bestWeights, program.training->seed);
  if (group)
    group->noteNewState();
  return {std::move(bestWeights), evaluator.evaluateAll()};
}

Trainer::Result Trainer::concludeFrom(const std::filesystem::path &checkpoint) {
  if (restoresBest())
    return conclude();
  device->releaseHostMemory();
  return {readWeights(checkpoint, device->artifact().manifest()), latestMetrics()};
}

} // namespace voltaic::rt
