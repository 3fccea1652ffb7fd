#include "runtime/data/Sources.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/NamedSets.h"
#include "runtime/formats/ArrayFile.h"
#include "runtime/formats/TextFile.h"
#include "runtime/support/Error.h"

namespace voltaic::rt {
namespace {

std::string sourceOf(const schema::DatasetT &dataset, Warnings &warnings) {
  return dataset.named.empty() ? dataset.source : findNamedText(dataset, warnings).string();
}

std::u32string readCharacters(const std::string &file) {
  std::u32string text = decodeText(readTextFile(file), file);
  if (text.empty() || text.size() > INT32_MAX)
    fail("{} has {} characters, but a text must have from 1 to 2^31 - 1", file, text.size());
  return text;
}

void requireKnownCharacters(std::u32string_view text, const schema::PreprocessingT &saved,
                            const std::string &file) {
  try {
    numberCharacters(text, saved.characters, file);
  } catch (const Error &error) {
    fail("{} of the model's weights; remove it, or put the model's inner layers into another model "
         "with a new embedding and a new head",
         error.what());
  }
}

Array readTokens(const std::string &file) {
  Array tokens = readArray(file);
  if (std::ranges::count(tokens.shape, 1) + 1 < std::ssize(tokens.shape))
    fail("{} has the shape {}, but a token file is one sequence; flatten it, or give rows of "
         "tokens as `inputs` and `targets`",
         file, showShape(tokens.shape));
  tokens.shape = {tokens.size()};
  return tokens;
}

Rows readSequence(const std::string &file, const schema::DatasetT &dataset) {
  Array tokens =
      dataset.kind == schema::DatasetKind::Text
          ? numberCharacters(readCharacters(file), dataset.preprocessing->characters, file)
          : readTokens(file);
  checkLabels(tokens, dataset.num_classes, /*mayBeIgnored=*/false, file);
  const Feed feed(toIntegers(std::move(tokens), file));
  return {file, {feed}, feed};
}

} // namespace

void describeSequence(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings) {
  int64_t vocabulary = 0;
  if (dataset.kind == schema::DatasetKind::Text) {
    if (!describeAbsentText(dataset)) {
      const std::u32string text = readCharacters(sourceOf(dataset, warnings));
      dataset.preprocessing->characters = distinctCharacters(text);
      dataset.rows = std::ssize(text);
      if (hints.saved && !hints.saved->characters.empty())
        requireKnownCharacters(text, *hints.saved, sourceOf(dataset, warnings));
    }
    if (hints.saved)
      adoptVocabularies(dataset, *hints.saved);
    vocabulary = std::ssize(dataset.preprocessing->characters);
    if (dataset.num_classes != 0 && dataset.num_classes < vocabulary)
      fail("`num_classes` is {}, but the text has {} different characters", dataset.num_classes,
           vocabulary);
  } else {
    const Array tokens = readTokens(dataset.source);
    vocabulary = checkLabels(tokens, dataset.num_classes, /*mayBeIgnored=*/false, dataset.source);
    dataset.rows = tokens.rows();
  }
  dataset.num_classes = std::max(dataset.num_classes, vocabulary);
  if (!dataset.test_source.empty())
    dataset.test_rows = readSequence(dataset.test_source, dataset).count();

  schema::addInput(dataset, schema::makeField(schema::DType::I32, {dataset.context}));
  dataset.target = std::make_unique<schema::FieldT>(schema::makeField(
      schema::DType::I32, {dataset.horizon > 0 ? dataset.horizon : dataset.context}));
  dataset.target_kind = schema::TargetKind::Labels;
}

Sources readSequences(const schema::DatasetT &dataset, Warnings &warnings) {
  return {readSequence(sourceOf(dataset, warnings), dataset),
          dataset.test_source.empty() ? Rows() : readSequence(dataset.test_source, dataset)};
}

} // namespace voltaic::rt
