#include "runtime/data/Sources.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Buckets.h"
#include "runtime/data/SequenceFile.h"
#include "runtime/data/Table.h"
#include "runtime/formats/ArrayFile.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

namespace voltaic::rt {
namespace {

/// The vocabulary is sorted by code point, and is empty if the tokens are ids.
const std::vector<std::string> &vocabularyOf(const schema::PreprocessingT &preprocessing) {
  return preprocessing.words.empty() ? preprocessing.characters : preprocessing.words;
}

Tokenizing tokenizingFor(const schema::FieldT &input, const schema::PreprocessingT &preprocessing) {
  return {!preprocessing.words.empty(), input.buckets.empty() ? 0 : input.buckets.back(),
          input.truncates};
}

/// Turns the tokens from indices in `pieces` into indices in the training vocabulary.
void numberPieces(SequenceList &list, const schema::PreprocessingT &preprocessing,
                  Warnings &warnings) {
  const std::vector<std::string> &known = vocabularyOf(preprocessing);
  if (known.empty() != (list.form == SequenceList::Form::Ids))
    fail("{}:{}: this row has {}, but the model was trained on {}; give it the same kind",
         list.origin, list.lines.front(), known.empty() ? "text" : "ids",
         known.empty() ? "lists of ids" : "text");
  if (known.empty())
    return;
  const auto unseen = static_cast<int32_t>(known.size());
  std::vector<int32_t> numbers;
  for (const std::string &piece : list.pieces) {
    const auto found = std::ranges::lower_bound(known, piece);
    numbers.push_back(found != known.end() && *found == piece
                          ? static_cast<int32_t>(found - known.begin())
                          : unseen);
  }
  for (int32_t &token : list.tokens)
    token = numbers[token];

  const auto first = std::ranges::find(list.tokens, unseen);
  if (first == list.tokens.end())
    return;
  size_t row = 0;
  for (int64_t rest = first - list.tokens.begin(); rest >= list.lengths[row];)
    rest -= list.lengths[row++];
  warnings.push_back(fmt::format(
      "{}:{}: the {} {} is not in the training text, and gets the number for unseen ones ({} in "
      "all)",
      list.origin, list.lines[row], preprocessing.words.empty() ? "character" : "word",
      excerpt(list.pieces[std::ranges::find(numbers, unseen) - numbers.begin()]),
      std::ranges::count(list.tokens, unseen)));
}

Rows rowsOf(SequenceList list, const schema::PreprocessingT &preprocessing, Warnings &warnings) {
  numberPieces(list, preprocessing, warnings);
  return {list.origin,
          {Feed(Array{{std::ssize(list.lengths)}, std::move(list.lengths)}),
           Feed(Array{{std::ssize(list.tokens)}, std::move(list.tokens)})},
          {},
          std::move(list.lines)};
}

RaggedTarget targetOf(const schema::DatasetT &dataset) {
  if (dataset.autoencodes)
    return RaggedTarget::TheInput;
  return dataset.target->buckets.empty() ? RaggedTarget::ForEachRow : RaggedTarget::ForEachToken;
}

Feed readRaggedTarget(SequenceFile &file, const schema::DatasetT &dataset, Warnings &warnings) {
  Feed given = readTargets(*file.sheet, file.targets, dataset, warnings);
  if (file.counts.empty())
    return given;
  auto next = std::get<std::vector<int32_t>>(given.array->values).begin();
  std::vector<int32_t> labels;
  labels.reserve(file.counts.size());
  for (const bool counts : file.counts)
    labels.push_back(counts ? *next++ : kIgnoredLabel);
  return Feed(Array{{std::ssize(labels)}, std::move(labels)});
}

Rows rowsWithTarget(SequenceFile file, const schema::DatasetT &dataset, bool labelsEachToken,
                    Warnings &warnings) {
  if (labelsEachToken == file.counts.empty())
    fail("{}:{}: this row has a label for {}, but the training file has one for {}",
         file.sequences.origin, file.sequences.lines.front(),
         labelsEachToken ? "the whole sequence" : "each token",
         labelsEachToken ? "each token" : "the whole sequence");
  Rows rows = rowsOf(std::move(file.sequences), *dataset.preprocessing, warnings);
  rows.target =
      dataset.autoencodes ? rows.inputs.front() : readRaggedTarget(file, dataset, warnings);
  return rows;
}

/// Reads a file's rows, without sorting them into buckets yet.
Rows readRaggedFile(const std::string &name, const schema::DatasetT &dataset, bool labelsEachToken,
                    Warnings &warnings) {
  const Tokenizing tokenizing = tokenizingFor(*dataset.inputs.front(), *dataset.preprocessing);
  return rowsWithTarget(
      readSequenceFile(name, *dataset.preprocessing, &dataset, tokenizing, warnings), dataset,
      labelsEachToken, warnings);
}

void sortSources(Sources &sources, const schema::DatasetT &dataset) {
  for (Rows *rows : {&sources.main, &sources.test})
    if (!rows->inputs.empty())
      sortIntoBuckets(*rows, dataset.inputs.front()->buckets, targetOf(dataset));
}

void describeVocabulary(const SequenceList &list, schema::DatasetT &dataset, Warnings &warnings) {
  schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  preprocessing.input_names = list.names;
  preprocessing.column_uses = list.columnUses;
  std::vector<std::string> &vocabulary =
      dataset.splits_words || list.form == SequenceList::Form::Words ? preprocessing.words
                                                                     : preprocessing.characters;
  std::ranges::sort(vocabulary = list.pieces);
  if (dataset.splits_words && list.form == SequenceList::Form::Ids)
    warnings.push_back(
        fmt::format("`tokenizer` has no effect, because {} holds lists of ids", list.origin));
}

/// The test split decides nothing about training, so its longer rows get a bucket of their own.
void planBuckets(const Sources &sources, int64_t batch, schema::FieldT &input) {
  input.buckets = chooseBuckets(sources.main.lengths(), batch);
  if (sources.test.inputs.empty())
    return;
  if (const int64_t longest = std::ranges::max(sources.test.lengths());
      longest > input.buckets.back())
    input.buckets.push_back(roundedLength(longest));
}

void countBuckets(Sources sources, schema::DatasetT &dataset) {
  sortSources(sources, dataset);
  Data data;
  makeSplits(dataset, std::move(sources), data);
  const std::array splits{&data.train, &data.val, &data.test};
  dataset.bucket_sizes.clear();
  for (size_t bucket = 0; bucket < dataset.inputs.front()->buckets.size(); ++bucket)
    dataset.bucket_sizes.emplace_back(std::make_unique<schema::BucketSizeT>())
        ->rows.resize(splits.size());
  for (size_t split = 0; split < splits.size(); ++split) {
    for (const uint32_t member : splits[split]->members) {
      const Rows &rows = *splits[split]->rows;
      schema::BucketSizeT &size = *dataset.bucket_sizes[rows.places[member].bucket];
      ++size.rows[split];
      size.tokens += rows.lengths()[member];
    }
  }
}

int64_t countVocabulary(const Sources &sources, const schema::PreprocessingT &preprocessing) {
  if (const int64_t known = std::ssize(vocabularyOf(preprocessing)); known > 0)
    return known + 1;
  int32_t greatest = 0;
  for (const Rows *rows : {&sources.main, &sources.test})
    if (!rows->inputs.empty())
      greatest = std::max(greatest, std::ranges::max(std::get<std::vector<int32_t>>(
                                        rows->inputs.back().array->values)));
  return greatest + 1;
}

Rows finishInputs(SequenceList list, const schema::FieldT &input,
                  const schema::PreprocessingT &preprocessing, Warnings &warnings) {
  Rows rows = rowsOf(std::move(list), preprocessing, warnings);
  sortIntoBuckets(rows, input.buckets, RaggedTarget::None);
  return rows;
}

} // namespace

void describeRagged(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings) {
  schema::FieldT &input = *dataset.inputs.front();
  if (!dataset.buckets_given)
    input.buckets.clear();
  if (!input.buckets.empty() && input.buckets.back() > kMaxSequenceLength)
    fail("`buckets` has {}, but a sequence has at most {} tokens", input.buckets.back(),
         kMaxSequenceLength);
  Tokenizing tokenizing = tokenizingFor(input, *dataset.preprocessing);
  tokenizing.splitsWords = dataset.splits_words;
  SequenceFile file =
      readSequenceFile(dataset.source, *dataset.preprocessing, &dataset, tokenizing, warnings);
  describeVocabulary(file.sequences, dataset, warnings);
  if (hints.saved)
    adoptVocabularies(dataset, *hints.saved);
  const bool labelsEachToken = !file.counts.empty();
  if (!dataset.autoencodes)
    describeTargets(*file.sheet, file.targets, dataset, hints, warnings);

  Sources sources{rowsWithTarget(std::move(file), dataset, labelsEachToken, warnings)};
  dataset.rows = sources.main.count();
  if (!dataset.test_source.empty()) {
    sources.test = readRaggedFile(dataset.test_source, dataset, labelsEachToken, warnings);
    dataset.test_rows = sources.test.count();
  }
  dataset.vocabulary = countVocabulary(sources, *dataset.preprocessing);
  if (dataset.autoencodes)
    dataset.num_classes = std::max(dataset.num_classes, dataset.vocabulary);
  if (!dataset.buckets_given)
    planBuckets(sources, std::max<int64_t>(hints.batch, 1), input);
  input.type = schema::DType::I32;
  input.shape = {input.buckets.back()};
  if (labelsEachToken)
    dataset.target = std::make_unique<schema::FieldT>(input);
  countBuckets(std::move(sources), dataset);
}

Sources readRagged(const schema::DatasetT &dataset, Warnings &warnings) {
  const bool labelsEachToken = targetOf(dataset) == RaggedTarget::ForEachToken;
  Sources sources{readRaggedFile(dataset.source, dataset, labelsEachToken, warnings)};
  if (!dataset.test_source.empty())
    sources.test = readRaggedFile(dataset.test_source, dataset, labelsEachToken, warnings);
  sortSources(sources, dataset);
  return sources;
}

Rows readRaggedInputs(const std::filesystem::path &file, const schema::FieldT &input,
                      const schema::PreprocessingT &preprocessing, Warnings &warnings) {
  if (namesArray(file))
    fail("the model takes sequences of differing lengths, so its input must be JSON Lines or a "
         "table, not {}",
         file.string());
  return finishInputs(
      readSequenceFile(file, preprocessing, nullptr, tokenizingFor(input, preprocessing), warnings)
          .sequences,
      input, preprocessing, warnings);
}

Rows readRaggedCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::FieldT &input, const schema::PreprocessingT &preprocessing) {
  SequenceList list("the `input` lines", tokenizingFor(input, preprocessing));
  for (const std::vector<std::string> &row : cells) {
    const int64_t line = std::ssize(list.lines) + 1;
    if (!vocabularyOf(preprocessing).empty()) {
      if (row.size() > 1)
        fail("the model takes text, so each `input` must be one string, but one has {} values",
             row.size());
      list.addText(line, row.empty() ? "" : row.front());
      continue;
    }
    std::vector<int32_t> ids;
    for (const std::string &cell : row)
      if (ids.emplace_back(parseNumber<int32_t>(cell).value_or(-1)) < 0)
        fail("the model takes ids, which are whole numbers from 0, but an `input` has {}",
             excerpt(cell));
    list.addIds(line, ids);
  }
  // A script may mean to try an unseen token, so that gives no warning.
  Warnings unshown;
  return finishInputs(std::move(list), input, preprocessing, unshown);
}

} // namespace voltaic::rt
