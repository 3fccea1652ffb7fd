#include "runtime/data/Adopt.h"

#include "runtime/data/Standardize.h"
#include "runtime/formats/TextFile.h"
#include "runtime/support/Error.h"

#include <fmt/ranges.h>

namespace voltaic::rt {
namespace {

bool namesAlike(const std::string &left, const std::string &right) {
  return folded(left) == folded(right);
}

void adoptColumns(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  schema::PreprocessingT &own = *dataset.preprocessing;
  if (std::ranges::is_permutation(own.target_names, saved.target_names, namesAlike))
    own.target_names = saved.target_names;
  if (saved.input_names.empty() || dataset.kind == schema::DatasetKind::Ragged)
    return;
  if (!own.input_names.empty() &&
      !std::ranges::is_permutation(own.input_names, saved.input_names, namesAlike))
    fail("the weights were trained on the columns `{}`, but the inputs of `{}` are `{}`; give the "
         "columns their old names",
         fmt::join(saved.input_names, "`, `"), dataset.name, fmt::join(own.input_names, "`, `"));
  if (!own.input_names.empty() &&
      !std::ranges::equal(own.input_names, saved.input_names, namesAlike))
    own.column_uses = saved.column_uses;
  own.input_names = saved.input_names;
}

/// Columns are matched by name, or by place where a table has no header.
void adoptIds(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  auto &own = dataset.preprocessing->ids;
  if (saved.ids.empty() || own.empty())
    return;
  size_t matched = 0;
  for (size_t index = 0; index < own.size(); ++index) {
    for (size_t other = 0; other < saved.ids.size(); ++other) {
      const schema::VocabularyT &known = *saved.ids[other];
      if (own[index]->column.empty() || known.column.empty()
              ? index == other
              : namesAlike(own[index]->column, known.column)) {
        own[index]->values = known.values;
        ++matched;
      }
    }
  }
  if (matched >= std::min(own.size(), saved.ids.size()))
    return;
  std::vector<std::string> names;
  names.reserve(saved.ids.size());
  for (const auto &known : saved.ids)
    names.push_back(known->column);
  fail("the weights were trained with ids in `{}`, but `{}` has other `id_cols`; give the columns "
       "their old names",
       fmt::join(names, "`, `"), dataset.name);
}

void adoptVocabulary(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  schema::PreprocessingT &own = *dataset.preprocessing;
  if (dataset.kind == schema::DatasetKind::Table ||
      (saved.characters.empty() && saved.words.empty()))
    return;
  if (!saved.words.empty() && !own.characters.empty())
    fail("the weights were trained on words, but `{}` is cut into characters; give it rows of "
         "text, and `tokenizer words`",
         dataset.name);
  if (!saved.characters.empty() && !own.words.empty())
    fail("the weights were trained on characters, but `{}` is cut into words; give it text, and "
         "`tokenizer characters`",
         dataset.name);
  own.characters = saved.characters;
  own.words = saved.words;
  if (schema::hasWindows(dataset))
    dataset.num_classes = std::max(dataset.num_classes, std::ssize(own.characters));
}

} // namespace

bool takesRawInputs(const schema::PreprocessingT &saved) {
  // Files of release 0.1 lack `raw_inputs`, but have column names only if they were trained.
  return saved.statistics.empty() && (saved.raw_inputs || !saved.input_names.empty());
}

void adoptVocabularies(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  adoptColumns(dataset, saved);
  adoptIds(dataset, saved);
  adoptVocabulary(dataset, saved);
  if (!saved.labels.empty() && dataset.target_kind == schema::TargetKind::Labels) {
    dataset.preprocessing->labels = saved.labels;
    dataset.num_classes = std::max(dataset.num_classes, std::ssize(saved.labels));
  }
}

void adoptStatistics(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  if (dataset.standardize && takesRawInputs(saved))
    fail("the weights were trained on inputs as they are, but `{}` standardizes them; remove its "
         "`standardize true`",
         dataset.name);
  if (saved.statistics.empty())
    return;
  if (!dataset.standardize)
    fail("the weights were trained on standardized inputs, but `{}` does not standardize; give it "
         "`standardize true`",
         dataset.name);
  checkStatistics(schema::inputsOf(dataset), saved);
  dataset.preprocessing->statistics = schema::PreprocessingT(saved).statistics;
}

void adoptPreprocessing(schema::DatasetT &dataset, const schema::PreprocessingT &saved) {
  if (!dataset.preprocessing)
    dataset.preprocessing = std::make_unique<schema::PreprocessingT>();
  adoptVocabularies(dataset, saved);
  adoptStatistics(dataset, saved);
  // Arrays hold ids that are already numbered, and saved weights must keep their vocabulary.
  const auto isInteger = [](const auto &input) { return input->type == schema::DType::I32; };
  if (dataset.kind == schema::DatasetKind::Arrays && saved.ids.size() <= dataset.inputs.size() &&
      std::ranges::all_of(std::span(dataset.inputs).last(saved.ids.size()), isInteger))
    dataset.preprocessing->ids = schema::PreprocessingT(saved).ids;
}

} // namespace voltaic::rt
