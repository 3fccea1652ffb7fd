#include "test/fuzz/WeightChecks.h"

#include "runtime/weights/Preprocessing.h"
#include "test/runtime/Samples.h"

#include <algorithm>

namespace voltaic::fuzz {

schema::PreprocessingT samplePreprocessing() {
  schema::PreprocessingT preprocessing;
  preprocessing.input_names = {"x", "user"};
  preprocessing.target_names = {"y"};
  preprocessing.labels = {"no", "yes"};
  preprocessing.characters = {"\n", "é"};
  preprocessing.window = 2;
  auto &ids = *preprocessing.ids.emplace_back(std::make_unique<schema::VocabularyT>());
  ids.column = "user";
  ids.place = 1;
  ids.values = {"7", "ann"};
  auto &statistics =
      *preprocessing.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
  statistics.mean = {-0.5F};
  statistics.deviation = {3e10F};
  return preprocessing;
}

rt::Weights sampleWeights() {
  return {rt::bits("a", schema::DType::Bool, {3}, {1, 0, 1}),
          rt::bits("b", schema::DType::I32, {}, {~0U}), rt::floats("c", {2, 1}, {1.5, -0.0F}),
          rt::floats("d", {0, 4}, {})};
}

bool acceptsWeights(const MemoryFile &file, rt::Weights weights) {
  std::ranges::sort(weights, {}, &rt::Tensor::name);
  const schema::ManifestT model = rt::modelOf(weights);
  require(rt::readWeights(file.path, model) == weights, "a model of its tensors gets them");
  const std::optional<rt::SavedPreprocessing> saved = file.tryTo(rt::readPreprocessing);
  if (!saved)
    return false;

  const schema::PreprocessingT preprocessing = saved->value_or(schema::PreprocessingT());
  const MemoryFile copy;
  rt::writeWeights(copy.path, {}, preprocessing);
  // As text, because the generated `==` compares the addresses of nested tables.
  require(rt::preprocessingToText(rt::readPreprocessing(copy.path).value_or(
              schema::PreprocessingT())) == rt::preprocessingToText(preprocessing),
          "the preprocessing survives being saved");
  return true;
}

} // namespace voltaic::fuzz
