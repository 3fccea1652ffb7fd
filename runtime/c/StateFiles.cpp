// A state's files are a run's: checkpoints and safetensors.
#include "runtime/c/State.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Standardize.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Masks.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"
#include "runtime/train/Session.h"
#include "runtime/train/StartingWeights.h"

#include <fmt/format.h>

namespace voltaic::api {
namespace {

namespace fs = std::filesystem;

/// A run's checkpoint lacks it, having its dataset's.
constexpr const char *kStepsPerEpoch = "steps per epoch";

/// The part of a run's identity that does not depend on its data or its settings.
rt::Identity identityOfCode(const schema::ManifestT &manifest) {
  rt::Identity identity;
  identity.facts = {{"numerics version", fmt::to_string(VOLTAIC_NUMERICS_VERSION)},
                    {rt::Identity::kModel, manifest.graph_hash}};
  identity.abi1Model = manifest.abi1_graph_hash;
  if (manifest.kernels == schema::Kernels::OneDnn)
    identity.facts.emplace_back(rt::Identity::kKernels, "onednn");
  return identity;
}

void requireSameCode(const fs::path &file, const schema::CheckpointT &index,
                     const schema::ManifestT &manifest) {
  const rt::Identity own = identityOfCode(manifest);
  rt::Identity saved{rt::identityOf(index).facts, {}};
  std::erase_if(saved.facts, [&](const auto &fact) {
    return own.valueOf(fact.first).empty() && fact.first != rt::Identity::kKernels;
  });
  // A checkpoint holds no script, so only its tensors can show that another release's model
  // differs.
  const std::string release = rt::identityOf(index).release;
  const bool isCorrected = release != manifest.compiler_version && !own.hasModelOf(saved) &&
                           saved.adopt(rt::Identity::kModel, own);
  if (const std::vector<std::string> changes = own.changesSince(saved); !changes.empty())
    rt::fail("cannot restore {}: {}; a new state can still start from its weights", file.string(),
             fmt::join(changes, "; "));
  const auto agree = [](const auto &place, const auto &stored) {
    return stored->name == place->name && stored->shape == place->shape;
  };
  if (std::ranges::mismatch(manifest.state, index.tensors, agree).in1 != manifest.state.end())
    rt::fail("{} does not hold the tensors of this model", file.string());
  if (isCorrected)
    rt::warn(fmt::format("{} is of release {}, whose code for this model differs; training goes on "
                         "from its whole state, but may not give that release's bits",
                         file.string(), rt::excerpt(release)));
}

/// `value` stays as it is if the checkpoint has no such fact.
template <typename T>
void readFact(const fs::path &file, const rt::Identity &identity, const char *name, T lowest,
              T highest, T &value) {
  const std::string text = identity.valueOf(name);
  const std::optional<T> number = text.empty() ? value : rt::parseNumber<T>(text);
  if (!number || !(*number >= lowest && *number <= highest))
    rt::fail("{} is damaged: its `{}` is impossible", file.string(), name);
  value = *number;
}

} // namespace

void State::adoptEncoding(rt::SavedEncoding saved) {
  if (!saved)
    return;
  saved->initial = false;
  if (rt::encodingToText(*saved).empty())
    return;
  rt::checkStatistics(engine->interface.inputFields(), *saved);
  progress.knows_scale = !saved->statistics.empty() || saved->raw_inputs;
  // The file of a part of the model brings only statistics.
  if (saved->input_names.empty() && saved->labels.empty() && saved->ids.empty() &&
      saved->characters.empty()) {
    schema::EncodingT own = *encoding;
    own.statistics = std::move(saved->statistics);
    own.raw_inputs = own.statistics.empty() && (own.raw_inputs || saved->raw_inputs);
    saved = std::move(own);
  }
  encoding = std::make_shared<schema::EncodingT>(std::move(*saved));
}

void State::create(int64_t seed) {
  rt::StartingWeights loaded = rt::readLoads(engine->artifact());
  startWith(seed, loaded.weights, std::move(loaded.encoding));
  lacking = std::move(loaded.lacking);
  whyLacking = std::move(loaded.reason);
}

void State::startFrom(int64_t seed, const fs::path &weights) {
  const rt::Weights given = rt::readSoundWeights(weights, engine->artifact().manifest());
  startWith(seed, given, rt::readEncoding(weights));
}

void State::startWith(int64_t seed, const rt::Weights &given, rt::SavedEncoding saved) {
  start(seed, given);
  if (saved)
    saved->raw_inputs = rt::takesRawInputs(*saved);
  adoptEncoding(std::move(saved));
  try {
    rt::requireMasksKept(given, engine->artifact());
  } catch (const rt::Error &error) {
    unfitToTrain = error.what();
  }
}

void State::saveWeights(const fs::path &file) {
  requireWeights();
  // Names without statistics would say that the weights were trained without `standardize`.
  const bool isUnmeasured = engine->interface.info().standardizes && !progress.knows_scale;
  rt::writeWeights(file, rt::getWeights(executor()),
                   isUnmeasured ? schema::EncodingT() : *encoding);
}

void State::save(const fs::path &checkpoint) {
  const schema::ManifestT &manifest = engine->artifact().manifest();
  if (fs::is_other(checkpoint))
    rt::fail("cannot write a checkpoint to {}, which is a pipe or a device", checkpoint.string());
  requireWeights();
  prepareOptimizer();
  rt::Executor &source = executor();

  rt::Facts facts = identityOfCode(manifest).facts;
  facts.emplace_back("seed", fmt::to_string(progress.seed));
  facts.emplace_back(kStepsPerEpoch, fmt::to_string(progress.steps_per_epoch));
  if (engine->reads(schema::Role::LearningRate))
    facts.emplace_back("lr", fmt::to_string(progress.lr));

  schema::LoopStateT loop;
  loop.step = progress.step;
  loop.skipped_steps = progress.skipped_steps;
  loop.key.assign(key.begin(), key.end());
  schema::CheckpointT index = rt::indexOfState(manifest, {facts, {}}, *encoding, loop);
  index.total_steps = progress.total_steps;
  rt::writeCheckpoint(checkpoint, index, [&](size_t position) {
    return rt::getTensor(source, *manifest.state[position]);
  });
}

void State::restore(const fs::path &checkpoint) {
  const schema::ManifestT &manifest = engine->artifact().manifest();
  if (fs::is_regular_file(checkpoint) && !rt::isCheckpoint(checkpoint))
    rt::fail("{} is not a checkpoint; if it holds weights, a new state can start from them",
             checkpoint.string());
  const schema::CheckpointT index = rt::readCheckpointIndex(checkpoint);
  requireSameCode(checkpoint, index, manifest);

  const rt::Identity identity = rt::identityOf(index);
  int64_t seed = -1;
  readFact<int64_t>(checkpoint, identity, "seed", 0, INT64_MAX, seed);
  // Initialising first gives any padding in the private layout the values of an unbroken run.
  start(seed);
  prepareOptimizer();
  readFact<int64_t>(checkpoint, identity, kStepsPerEpoch, engine->interface.info().batch > 0,
                    INT32_MAX, progress.steps_per_epoch);
  readFact(checkpoint, identity, "lr", 0.0F, std::numeric_limits<float>::max(), progress.lr);
  progress.total_steps = std::clamp<int64_t>(index.total_steps, 0, INT32_MAX);
  progress.step = index.loop->step;
  progress.skipped_steps = index.loop->skipped_steps;
  key = {index.loop->key[0], index.loop->key[1]};
  adoptEncoding(rt::readEncoding(checkpoint));
  rt::readCheckpointTensors(checkpoint, index, [&](size_t position, const rt::Tensor &tensor) {
    if (position < manifest.state.size())
      executor().importState(*manifest.state[position], tensor.words.data());
  });
}

} // namespace voltaic::api
