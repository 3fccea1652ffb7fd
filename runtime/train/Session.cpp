#include "runtime/train/Session.h"

#include "runtime/core/Error.h"
#include "runtime/train/Checkpoint.h"
#include "runtime/train/Results.h"
#include "runtime/weights/Encoding.h"

#include <fmt/format.h>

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
  const auto add = [&](const char *name, const auto &value) {
    identity.facts.emplace_back(name, fmt::to_string(value));
  };
  add("numerics version", VOLTAIC_NUMERICS_VERSION);
  add(Identity::kModel, session.executor.artifact().manifest().graph_hash);
  add(Identity::kData, session.data.hash());
  if (!session.start.empty())
    add(Identity::kStart, fingerprint(session.start));
  add("train statement", trainIndex + 1);
  add("seed", training.seed);
  add("rows per step", training.rows_per_step);
  add("shuffle", session.program.dataset->shuffle);
  add("validation rows", session.data.val.size());
  // A run whose steps do not depend on its length may be made longer.
  if (session.stepper.reads(schema::Role::TotalSteps))
    add("steps of the schedule", session.stepper.totalSteps());
  if (session.stepper.reads(schema::Role::LearningRate))
    add("lr", training.lr);
  if (training.patience > 0) {
    add("early_stopping", fmt::format("{} {}", training.patience, training.min_delta));
    add("eval_every", training.eval_every);
  }
  for (const auto &setting : session.program.settings)
    identity.settings.emplace_back(setting->name, setting->value);
  return identity;
}

} // namespace

Session::Session(const Artifact &artifact, const schema::ProgramT &program, const Weights &start,
                 int trainIndex, int threads, schema::Device device)
    : program(program), start(start), pool(threads), executor(artifact, pool, device),
      data(loadData(artifact, *program.dataset, program.training->seed, threads)),
      feeder(executor, data), stepper(feeder, data, program, trainIndex),
      evaluator(feeder, data, program.training->seed) {
  identity = identify(*this, trainIndex);
}

void Session::restart() {
  stepper.start(start);
  loop = {};
  bestWeights.clear();
}

void Session::save(const std::filesystem::path &file) {
  if (!stepper.settled())
    throw std::logic_error("a checkpoint must not hold steps that have not been checked");
  loop.step = stepper.step;
  loop.watched_sum = stepper.watchedLoss.sum;
  loop.watched_weight = stepper.watchedLoss.weight;
  loop.key.assign(stepper.key.begin(), stepper.key.end());
  loop.means.clear();
  for (const MetricSums::Mean &mean : stepper.sums.means) {
    schema::OpenMeanT &stored = append(loop.means);
    stored.name = mean.name;
    stored.sum = mean.sum;
    stored.weight = mean.weight;
  }

  schema::CheckpointT index;
  index.model = program.model;
  index.encoding = encodingToText(data.encoding);
  index.total_steps = stepper.totalSteps();
  store(identity.facts, index.identity);
  store(identity.settings, index.settings);
  index.loop = std::make_unique<schema::LoopStateT>(loop);
  const auto &state = executor.artifact().manifest().state;
  for (const auto &tensor : state)
    listTensor(index, *tensor,
               tensor->kind == schema::StateKind::OptimizerState ? Purpose::OptimizerState
                                                                 : Purpose::Weight);
  for (const Tensor &tensor : bestWeights)
    listTensor(index, tensor, Purpose::BestWeight);

  writeCheckpoint(file, index, [&](size_t position) {
    return position < state.size() ? getTensor(executor, *state[position])
                                   : bestWeights[position - state.size()];
  });
}

void Session::restore(const std::filesystem::path &file, const schema::CheckpointT &index) {
  const auto &state = executor.artifact().manifest().state;
  std::vector<MetricSums::Mean> &means = stepper.sums.means;
  bool fits = index.tensors.size() >= state.size() && index.loop->means.size() == means.size();
  for (size_t position = 0; fits && position < state.size(); ++position)
    fits = index.tensors[position]->name == state[position]->name &&
           index.tensors[position]->shape == state[position]->shape;
  if (!fits)
    fail("{} does not hold the tensors and metrics of this model", file.string());

  // Initialising first gives any padding in the private layout the values of an unbroken run.
  restart();
  readCheckpointTensors(file, index, [&](size_t position, Tensor tensor) {
    if (position < state.size())
      executor.importState(*state[position], tensor.words.data());
    else
      bestWeights.push_back(std::move(tensor));
  });
  loop = *index.loop;
  stepper.step = loop.step;
  stepper.key = {loop.key[0], loop.key[1]};
  stepper.watchedLoss = {{}, loop.watched_sum, loop.watched_weight};
  for (size_t position = 0; position < means.size(); ++position) {
    means[position].sum = loop.means[position]->sum;
    means[position].weight = loop.means[position]->weight;
  }
}

Identity identityOf(const schema::CheckpointT &index) {
  return {factsOf(index.identity), factsOf(index.settings)};
}

} // namespace voltaic::rt
