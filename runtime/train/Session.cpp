#include "runtime/train/Session.h"

#include "runtime/exec/Budget.h"
#include "runtime/exec/StateBlocks.h"
#include "runtime/step/Results.h"
#include "runtime/support/Error.h"
#include "runtime/weights/Encoding.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

using schema::Purpose;
using StoredFacts = std::vector<std::unique_ptr<schema::FactT>>;

template <typename T>
T &append(std::vector<std::unique_ptr<T>> &items) {
  return *items.emplace_back(std::make_unique<T>());
}

void store(const Facts &facts, StoredFacts &stored) {
  for (const auto &[name, value] : facts) {
    schema::FactT &fact = append(stored);
    fact.name = name;
    fact.value = value;
  }
}

Facts factsOf(const StoredFacts &stored) {
  Facts facts;
  for (const auto &fact : stored)
    facts.emplace_back(fact->name, fact->value);
  return facts;
}

template <typename Described>
void listTensor(schema::CheckpointT &index, const Described &tensor, Purpose purpose) {
  schema::StoredTensorT &stored = append(index.tensors);
  stored.name = tensor.name;
  stored.purpose = purpose;
  stored.type = static_cast<uint8_t>(tensor.type);
  stored.shape = tensor.shape;
}

Identity identify(const Session &session, int trainIndex) {
  const schema::TrainingT &training = *session.program.training;
  Identity identity;
  identity.release = session.executor.artifact().manifest().compiler_version;
  identity.abi1Model = session.executor.artifact().manifest().abi1_graph_hash;
  const auto add = [&](const char *name, const auto &value) {
    identity.facts.emplace_back(name, fmt::to_string(value));
  };
  add("numerics version", VOLTAIC_NUMERICS_VERSION);
  add(Identity::kModel, session.executor.artifact().manifest().graph_hash);
  if (session.executor.artifact().manifest().kernels == schema::Kernels::OneDnn)
    add(Identity::kKernels, "onednn");
  add(Identity::kData, session.data.hash());
  if (!session.start.empty())
    add(Identity::kStart, fingerprint(session.start));
  add(Identity::kStatement, trainIndex + 1);
  add("seed", training.seed);
  add("rows per step", training.rows_per_step);
  add("shuffle", session.program.dataset->shuffle);
  add(Identity::kDropLast, session.stepper.skippedRows() > 0);
  add("validation rows", session.data.val.size());
  // A run whose steps do not depend on its length may be made longer.
  if (session.stepper.reads(schema::Role::TotalSteps))
    add("steps of the schedule", session.stepper.totalSteps());
  if (session.stepper.reads(schema::Role::LearningRate))
    add("lr", training.lr);
  if (training.patience > 0) {
    add("early_stopping", training.scales_min_delta
                              ? fmt::to_string(training.patience)
                              : fmt::format("{} {}", training.patience, training.min_delta));
    add("eval_every", training.eval_every);
  }
  for (const auto &setting : session.program.settings)
    identity.settings.emplace_back(setting->name, setting->value);
  return identity;
}

double watchedLossOf(const std::optional<SplitMetrics> &validation,
                     const MetricSums::Mean &training) {
  return validation ? lossOf(*validation) : training.sum / training.weight;
}

/// The gain that renews early stopping's patience. A fixed default would stop a loss of a small
/// scale while it is still falling fast.
double leastGain(const schema::TrainingT &training, const schema::LoopStateT &loop) {
  constexpr double kShareOfFirstLoss = 1e-3;
  return training.scales_min_delta
             ? std::min(training.min_delta, kShareOfFirstLoss * std::abs(loop.first_loss))
             : training.min_delta;
}

} // namespace

Session::Session(const Artifact &artifact, const schema::ProgramT &program, const Weights &start,
                 int trainIndex, int threads, schema::Device device, World *world)
    : program(program), start(start), pool(threadsWithinBudget(artifact, threads)),
      executor(artifact, pool, device),
      data(loadData(artifact, *program.dataset, program.training->seed, threads)),
      team(world ? std::make_unique<Team>(*world, executor, data) : nullptr),
      feeder(executor, data, team.get()), stepper(feeder, data, program, trainIndex),
      evaluator(feeder, data, *program.dataset, program.training->seed) {
  identity = identify(*this, trainIndex);
}

void Session::restart() {
  stepper.start(start);
  if (team)
    team->noteNewState();
  loop = {};
  bestWeights.clear();
}

schema::CheckpointT Session::describe() {
  if (!stepper.settled())
    throw std::logic_error("a checkpoint must not hold steps that have not been checked");
  loop.step = stepper.step;
  loop.skipped_steps = stepper.skippedSteps;
  loop.watched_sum = stepper.watchedLoss.sum;
  loop.watched_weight = stepper.watchedLoss.weight;
  loop.key.assign(stepper.key.begin(), stepper.key.end());
  loop.records = stepper.sums.records;
  loop.means.clear();
  for (const MetricSums::Mean &mean : stepper.sums.means) {
    schema::OpenMeanT &stored = append(loop.means);
    stored.name = mean.name;
    stored.sum = mean.sum;
    stored.weight = mean.weight;
  }

  schema::CheckpointT index =
      indexOfState(executor.artifact().manifest(), identity, data.encoding, loop);
  index.total_steps = stepper.totalSteps();
  for (const Tensor &tensor : bestWeights)
    listTensor(index, tensor, Purpose::BestWeight);
  return index;
}

Tensor Session::tensorAt(size_t position) {
  const auto &state = executor.artifact().manifest().state;
  return position < state.size() ? getTensor(executor, *state[position])
                                 : bestWeights[position - state.size()];
}

void Session::streamTensorAt(size_t position, const WordSink &sink) {
  const auto &state = executor.artifact().manifest().state;
  if (position >= state.size())
    return sink(bestWeights[position - state.size()].words);
  exportBlocks(executor, position, [&](std::span<uint32_t> block) {
    canonicalizeNans(state[position]->type, block);
    sink(block);
  });
}

std::optional<std::vector<Tensor>> Session::copyTensors(const schema::CheckpointT &index) {
  // The other half is for the data and for other programs.
  static const uint64_t allowed = memoryLimit() / 2;
  uint64_t needed = tensorBytes(index);
  if (!executor.gpu() && !budgetHasRoom(executor.artifact(), pool.size(), needed))
    return std::nullopt;
  if (!executor.gpu())
    needed += executor.artifact().variant().state_bytes + executor.artifact().variant().arena_bytes;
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

void Session::restore(const std::filesystem::path &file, const schema::CheckpointT &index) {
  const auto &state = executor.artifact().manifest().state;
  bool fits = index.tensors.size() >= state.size() &&
              index.loop->records.size() == stepper.sums.records.size();
  for (size_t position = 0; fits && position < state.size(); ++position)
    fits = index.tensors[position]->name == state[position]->name &&
           index.tensors[position]->shape == state[position]->shape;
  if (!fits)
    fail("{} does not hold the tensors and metrics of this model", file.string());

  // Initialising first gives any padding in the private layout the values of an unbroken run.
  restart();
  readCheckpointWords(file, index, [&](size_t position, const WordSource &source) {
    if (position < state.size())
      importBlocks(executor, position, source);
    else
      bestWeights.push_back(readStoredTensor(*index.tensors[position], source));
  });
  loop = *index.loop;
  stepper.step = loop.step;
  stepper.sums.records = loop.records;
  stepper.skippedSteps = loop.skipped_steps;
  stepper.key = {loop.key[0], loop.key[1]};
  stepper.watchedLoss = {{}, loop.watched_sum, loop.watched_weight};
  // Another release may choose other metrics for the same script.
  for (MetricSums::Mean &mean : stepper.sums.means)
    if (const auto stored = std::ranges::find(loop.means, mean.name, &schema::OpenMeanT::name);
        stored != loop.means.end())
      mean = {mean.name, (*stored)->sum, (*stored)->weight};
  if (index.total_steps != stepper.totalSteps())
    chooseResult();
}

int64_t Session::epoch() const {
  return (stepper.step + stepper.stepsPerEpoch() - 1) / stepper.stepsPerEpoch();
}

std::optional<SplitMetrics> Session::validate() {
  if (data.val.size() == 0)
    return std::nullopt;
  return evaluator.evaluate(data.val, "val");
}

bool Session::checksStopping() const {
  const schema::TrainingT &training = *program.training;
  // Patience counts epochs even where reports are thinned.
  const int64_t interval = training.eval_every > 0 ? training.eval_every : stepper.stepsPerEpoch();
  return training.patience > 0 && stepper.step % interval == 0;
}

std::optional<SplitMetrics> Session::checkStopping() {
  std::optional<SplitMetrics> validation = validate();
  const double loss = watchedLossOf(validation, std::exchange(stepper.watchedLoss, {}));
  if (loop.best_step >= 0 && std::isinf(loop.reference_loss))
    loop.reference_loss = loop.best_loss;
  if (loss < (loop.best_step < 0 ? INFINITY : loop.best_loss)) {
    if (loop.best_step < 0)
      loop.first_loss = loss;
    loop.best_loss = loss;
    loop.best_step = stepper.step;
    bestWeights.clear();
    bestWeights = getWeights(executor);
  }
  if (loss < loop.reference_loss - leastGain(*program.training, loop)) {
    loop.reference_loss = loss;
    loop.checks_since_best = 0;
  } else if (++loop.checks_since_best >= program.training->patience) {
    loop.stopped_early = true;
  }
  return validation;
}

void Session::chooseResult() {
  loop.ends_on_best = false;
  if (!complete() || loop.stopped_early || loop.best_step < 0 || loop.best_step == stepper.step)
    return;
  // Early stopping's own state stays as it is, since the run may yet be made longer.
  loop.ends_on_best =
      checksStopping() || !(watchedLossOf(validate(), stepper.watchedLoss) < loop.best_loss);
}

void Session::remember(const SplitMetrics &split) {
  std::erase_if(loop.latest, [&](const auto &value) { return value->split == split.split; });
  for (const Metric &metric : split.metrics) {
    schema::LoggedValueT &value = append(loop.latest);
    value.split = split.split;
    value.name = metric.name;
    value.value = metric.value;
  }
}

std::vector<SplitMetrics> Session::latestMetrics() const {
  std::vector<SplitMetrics> splits = {{"train", {}}, {"val", {}}, {"test", {}}};
  for (SplitMetrics &split : splits)
    for (const auto &value : loop.latest)
      if (value->split == split.split)
        split.metrics.push_back({value->name, value->value});
  std::erase_if(splits, [](const SplitMetrics &split) { return split.metrics.empty(); });
  return splits;
}

Session::Result Session::conclude() {
  if (!restoresBest())
    return {getWeights(executor), latestMetrics()};
  setWeights(executor, bestWeights, program.training->seed);
  if (team)
    team->noteNewState();
  return {std::move(bestWeights), evaluator.evaluateAll()};
}

Session::Result Session::concludeFrom(const std::filesystem::path &checkpoint) {
  if (restoresBest())
    return conclude();
  executor.releaseHostMemory();
  return {readWeights(checkpoint, executor.artifact().manifest()), latestMetrics()};
}

schema::CheckpointT indexOfState(const schema::ManifestT &manifest, const Identity &identity,
                                 const schema::EncodingT &encoding,
                                 const schema::LoopStateT &loop) {
  schema::CheckpointT index;
  index.model = manifest.program->model;
  index.release = manifest.compiler_version;
  index.encoding = encodingToText(encoding);
  store(identity.facts, index.identity);
  store(identity.settings, index.settings);
  index.loop = std::make_unique<schema::LoopStateT>(loop);
  for (const auto &tensor : manifest.state)
    listTensor(index, *tensor,
               tensor->kind == schema::StateKind::OptimizerState ? Purpose::OptimizerState
                                                                 : Purpose::Weight);
  return index;
}

Identity identityOf(const schema::CheckpointT &index) {
  return {factsOf(index.identity), factsOf(index.settings),
          index.release.empty() ? kFirstRelease : index.release};
}

} // namespace voltaic::rt
