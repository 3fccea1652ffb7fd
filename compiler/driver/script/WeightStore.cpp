#include "compiler/driver/script/WeightStore.h"

#include "runtime/abi/Masks.h"
#include "runtime/data/Standardize.h"
#include "runtime/exec/Artifact.h"
#include "runtime/formats/TextFile.h"

namespace voltaic::driver {

rt::Weights WeightStore::weightsOf(const LoweredProgram &lowered) const {
  rt::Weights weights;
  for (const auto &[name, identity] : lowered.identities) {
    if (const auto found = tensors.find(identity); found != tensors.end())
      weights.emplace_back(found->second).name = name;
    if (const auto found = masks.find(identity); found != masks.end())
      weights.emplace_back(found->second).name = schema::maskName(name);
  }
  for (const frontend::StatisticsTensor &wanted : lowered.statistics)
    weights.push_back(statisticsFor(wanted));
  std::ranges::sort(weights, {}, &rt::Tensor::name);
  return weights;
}

rt::Weights WeightStore::take(const LoweredProgram &lowered) {
  std::map<int64_t, std::vector<std::byte>> values;
  for (const auto &[name, identity] : lowered.identities)
    if (const auto found = tensors.find(identity); found != tensors.end())
      values.try_emplace(identity, std::move(found->second.bytes));
  rt::Weights weights = weightsOf(lowered);
  for (rt::Tensor &tensor : weights)
    if (const auto found = lowered.identities.find(tensor.name); found != lowered.identities.end())
      tensor.bytes = std::move(values.at(found->second));
  return weights;
}

bool WeightStore::hasAllOf(const LoweredProgram &lowered) const {
  return llvm::all_of(llvm::make_second_range(lowered.identities),
                      [&](int64_t identity) { return tensors.contains(identity); });
}

rt::Tensor WeightStore::statisticsFor(const frontend::StatisticsTensor &wanted) const {
  using enum frontend::StatisticsTensor::Part;
  std::vector<float> values;
  int64_t axis = -1;
  if (const rt::SavedPreprocessing &saved = history.at(wanted.from);
      saved && wanted.input < saved->statistics.size()) {
    const schema::StatisticsT &all = *saved->statistics[wanted.input];
    values = wanted.part == Offset ? all.offset : (wanted.part == Mean ? all.mean : all.deviation);
    axis = all.axis;
  }
  if (values.empty())
    values = {wanted.part == Deviation ? 1.0F : 0.0F};
  if (values.size() == 1)
    values = std::vector(rt::elementCount(wanted.shape), values.front());
  else
    values = rt::spreadOver(wanted.shape, values, axis);
  return rt::Tensor::of(wanted.name, schema::DType::F32, wanted.shape, values);
}

schema::PreprocessingT WeightStore::savedPreprocessing(const Statement &statement) const {
  const frontend::ModelPreprocessing &current = statement.preprocessing;
  if (current.allFrom >= 0)
    return history.at(current.allFrom).value_or(current.known);
  schema::PreprocessingT preprocessing = current.known;
  if (current.statisticsFrom >= 0)
    preprocessing.statistics =
        history.at(current.statisticsFrom).value_or(current.known).statistics;
  return preprocessing;
}

schema::PreprocessingT WeightStore::inputPreprocessing(const Statement &statement) const {
  return rt::choosePreprocessing(savedPreprocessing(statement),
                                 statement.program->program.dataset.get());
}

void WeightStore::noteTraining(const LoweredProgram &lowered,
                               rt::SavedPreprocessing preprocessing) {
  history.push_back(std::move(preprocessing));
  if (lowered.program.training->epochs != 0 && lowered.program.training->steps != 0)
    for (const auto &[name, identity] : lowered.identities)
      trained.insert(identity);
}

void WeightStore::noteLoad(const LoweredProgram &lowered, rt::SavedPreprocessing preprocessing) {
  for (const auto &[name, identity] : lowered.identities) {
    if (preprocessing && preprocessing->initial)
      trained.erase(identity);
    else
      trained.insert(identity);
  }
  history.push_back(std::move(preprocessing));
}

bool WeightStore::isInitial(const LoweredProgram &lowered) const {
  return !llvm::all_of(llvm::make_second_range(lowered.identities),
                       [&](int64_t identity) { return trained.contains(identity); });
}

void WeightStore::put(const LoweredProgram &lowered, rt::Weights weights) {
  for (rt::Tensor &tensor : weights) {
    // A weight drops its earlier mask. Its new mask, if it has one, sorts after it.
    const bool isMask = !lowered.identities.contains(tensor.name);
    const int64_t identity = lowered.identities.at(
        tensor.name.substr(0, tensor.name.size() - (isMask ? schema::kMaskSuffix.size() : 0)));
    masks.erase(identity);
    (isMask ? masks : tensors)[identity] = std::move(tensor);
  }
}

std::vector<int32_t> promptTokens(const action::Generate &generation,
                                  const schema::PreprocessingT &preprocessing,
                                  const schema::DatasetT &dataset) {
  const size_t characters = schema::preprocessingOf(dataset).characters.size();
  const size_t vocabulary = characters > 0 ? characters : dataset.num_classes;
  if (!preprocessing.characters.empty() && preprocessing.characters.size() != vocabulary)
    rt::fail("the weights know {} characters, but the dataset has {}",
             preprocessing.characters.size(), vocabulary);
  if (generation.text.empty())
    return generation.tokens.empty() ? std::vector<int32_t>{0} : generation.tokens;
  if (preprocessing.characters.empty())
    rt::fail("the model knows tokens, not characters; give their numbers, as in `prompt 5 12`");
  return std::get<std::vector<int32_t>>(
      rt::numberCharacters(rt::decodeText(rt::composed(generation.text), "prompt"),
                           preprocessing.characters, "prompt")
          .values);
}

} // namespace voltaic::driver
