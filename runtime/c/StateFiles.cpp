// Saves and loads a state, in the same formats as a run: checkpoints and safetensors.
#include "runtime/c/State.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Standardize.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"
#include "runtime/train/CheckpointIndex.h"
#include "runtime/train/StartingWeights.h"

namespace voltaic::api {
namespace {

namespace fs = std::filesystem;

/// Only the API's checkpoints store this fact. A run gets the number from its dataset.
constexpr const char *kStepsPerEpoch = "steps per epoch";

void requireSameCode(const fs::path &file, const schema::CheckpointT &index,
                     const rt::Artifact &artifact) {
  const schema::ManifestT &manifest = artifact.manifest();
  const rt::Identity own = rt::identityOfCode(artifact);
  rt::Identity saved = rt::identityOf(index);
  saved.settings.clear();
  std::erase_if(saved.facts, [&](const auto &fact) {
    return own.valueOf(fact.first).empty() && fact.first != rt::Identity::kKernels &&
           fact.first != rt::Identity::kPrecision;
  });
  // A checkpoint holds no script, so only its tensors can show that another release's model
  // differs.
  const bool isCorrected = own.mayCorrect(saved) && saved.adopt(rt::Identity::kModel, own);
  if (const std::vector<std::string> changes = own.changesSince(saved); !changes.empty())
    rt::fail("cannot restore {}: {}; a new state can still start from its weights", file.string(),
             fmt::join(changes, "; "));
  if (!rt::holdsStateOf(index, manifest))
    rt::fail("{} does not hold the tensors of this model", file.string());
  if (isCorrected)
    rt::warn(fmt::format("{} is of release {}, whose code for this model differs; training goes on "
                         "from its whole state, but may not give that release's bits",
                         file.string(), rt::excerpt(saved.release)));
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

void State::adoptPreprocessing(rt::SavedPreprocessing saved) {
  if (!saved)
    return;
  saved->initial = false;
  if (rt::preprocessingToText(*saved).empty())
    return;
  rt::checkStatistics(engine->signature.inputFields(), *saved);
  progress.knows_scale = !saved->statistics.empty() || saved->raw_inputs;
  // A file that holds only a part of the model contributes only its statistics.
  if (saved->input_names.empty() && saved->labels.empty() && saved->ids.empty() &&
      saved->characters.empty()) {
    schema::PreprocessingT own = *preprocessing;
    own.statistics = std::move(saved->statistics);
    own.raw_inputs = own.statistics.empty() && (own.raw_inputs || saved->raw_inputs);
    saved = std::move(own);
  }
  preprocessing = std::make_shared<schema::PreprocessingT>(std::move(*saved));
}

void State::create(int64_t seed) {
  rt::StartingWeights loaded = rt::readLoads(engine->artifact());
  startWith(seed, loaded.weights, std::move(loaded.preprocessing));
  lacking = std::move(loaded.lacking);
  whyLacking = std::move(loaded.reason);
}

void State::startFrom(int64_t seed, const fs::path &weights) {
  const rt::Weights given = rt::readSoundWeights(weights, engine->artifact().manifest());
  startWith(seed, given, rt::readPreprocessing(weights));
}

void State::startWith(int64_t seed, const rt::Weights &given, rt::SavedPreprocessing saved) {
  start(seed, given);
  if (saved)
    saved->raw_inputs = rt::takesRawInputs(*saved);
  adoptPreprocessing(std::move(saved));
  try {
    rt::requireMasksKept(given, engine->artifact());
  } catch (const rt::Error &error) {
    unfitToTrain = error.what();
  }
}

void State::saveWeights(const fs::path &file) {
  requireWeights();
  // Column names without statistics would claim that training did not use `standardize`.
  const bool isUnmeasured = engine->signature.info().standardizes && !progress.knows_scale;
  rt::writeWeights(file, rt::getWeights(device()),
                   isUnmeasured ? schema::PreprocessingT() : *preprocessing);
}

void State::save(const fs::path &checkpoint) {
  const schema::ManifestT &manifest = engine->artifact().manifest();
  if (fs::is_other(checkpoint))
    rt::fail("cannot write a checkpoint to {}, which is a pipe or a device", checkpoint.string());
  requireWeights();
  prepareOptimizer();
  rt::Device &source = device();

  rt::Identity identity = rt::identityOfCode(engine->artifact());
  identity.facts.emplace_back("seed", fmt::to_string(train.seed));
  identity.facts.emplace_back(kStepsPerEpoch, fmt::to_string(train.stepsPerEpoch));
  if (engine->reads(schema::Role::LearningRate))
    identity.facts.emplace_back("lr", fmt::to_string(train.lr));
  rt::writeCheckpoint(checkpoint,
                      rt::makeCheckpointIndex(manifest, identity, *preprocessing, train),
                      std::bind_front(rt::streamTensor, std::ref(source)));
}

void State::restore(const fs::path &checkpoint) {
  const schema::ManifestT &manifest = engine->artifact().manifest();
  if (fs::is_regular_file(checkpoint) && !rt::isCheckpoint(checkpoint))
    rt::fail("{} is not a checkpoint; if it holds weights, a new state can start from them",
             checkpoint.string());
  const schema::CheckpointT index = rt::readCheckpointIndex(checkpoint);
  requireSameCode(checkpoint, index, engine->artifact());

  const rt::Identity identity = rt::identityOf(index);
  int64_t seed = -1;
  readFact<int64_t>(checkpoint, identity, "seed", 0, INT64_MAX, seed);
  // Initialising first gives any padding in the private layout the values of an unbroken run.
  start(seed);
  prepareOptimizer();
  readFact<int64_t>(checkpoint, identity, kStepsPerEpoch, engine->signature.info().batch > 0,
                    INT32_MAX, train.stepsPerEpoch);
  readFact(checkpoint, identity, "lr", 0.0F, std::numeric_limits<float>::max(), train.lr);
  train.totalSteps = std::clamp<int64_t>(index.total_steps, 0, INT32_MAX);
  train.restore(*index.loop);
  publish();
  adoptPreprocessing(rt::readPreprocessing(checkpoint));
  rt::readCheckpointTensors(checkpoint, index, [&](size_t position, const rt::ByteSource &source) {
    if (position < manifest.state.size())
      device().importBlocks(position, source);
  });
}

} // namespace voltaic::api
