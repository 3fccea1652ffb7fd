#include "runtime/data/Data.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Sources.h"
#include "runtime/data/Standardize.h"
#include "runtime/support/Error.h"
#include "runtime/support/Sha256.h"

namespace voltaic::rt {
namespace {

using schema::DatasetKind;

void checkTestSource(const schema::DatasetT &dataset) {
  if (!dataset.test_source.empty() && dataset.kind != DatasetKind::Table &&
      dataset.kind != DatasetKind::Ragged && !schema::hasWindows(dataset))
    fail("`test_source` needs a table, a text or tokens as `source`, which dataset `{}` lacks",
         dataset.name);
}

void describeSource(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings) {
  switch (dataset.kind) {
  case DatasetKind::Table:
    return describeTable(dataset, hints, warnings);
  case DatasetKind::Named:
    return describeNamedImages(dataset, warnings);
  case DatasetKind::Arrays:
    return describeArrays(dataset, hints);
  case DatasetKind::Text:
  case DatasetKind::Tokens:
    return describeSequence(dataset, hints, warnings);
  case DatasetKind::Ragged:
    return describeRagged(dataset, hints, warnings);
  default:
    return describeGenerated(dataset, hints);
  }
}

Sources readSources(const schema::DatasetT &dataset, int64_t seed, ComputedArrays &computed,
                    Warnings &warnings) {
  switch (dataset.kind) {
  case DatasetKind::Table:
    return readTables(dataset, warnings);
  case DatasetKind::Named:
    return readNamedImages(dataset, warnings);
  case DatasetKind::Arrays:
    return readArrays(dataset, computed);
  case DatasetKind::Text:
  case DatasetKind::Tokens:
    return readSequences(dataset, warnings);
  case DatasetKind::Ragged:
    return readRagged(dataset, warnings);
  default:
    return {generateRows(dataset, seed)};
  }
}

} // namespace

Warnings describeDataset(schema::DatasetT &dataset, const DatasetHints &hints) {
  checkTestSource(dataset);
  Warnings warnings;
  dataset.preprocessing = std::make_unique<schema::PreprocessingT>();
  describeSource(dataset, hints, warnings);
  if (dataset.standardize)
    describeStandardizing(dataset);
  if (dataset.autoencodes) {
    const schema::FieldT &input = *dataset.inputs.front();
    dataset.target = std::make_unique<schema::FieldT>(schema::makeField(input.type, input.shape));
    dataset.target->buckets = input.buckets;
    const bool areTokens =
        (dataset.context > 0 || !input.buckets.empty()) && input.type == schema::DType::I32;
    dataset.target_kind = areTokens ? schema::TargetKind::Labels : schema::TargetKind::Values;
  }
  dataset.preprocessing->raw_inputs =
      !dataset.standardize && std::ranges::any_of(dataset.inputs, [](const auto &input) {
        return input->type == schema::DType::F32;
      });
  if (hints.saved)
    adoptPreprocessing(dataset, *hints.saved);
  dataset.split_sizes = countSplits(dataset, warnings);
  return warnings;
}

Data loadData(const schema::DatasetT &dataset, int64_t seed, ComputedArrays computed) {
  checkTestSource(dataset);
  Data data;
  makeSplits(dataset, readSources(dataset, seed, computed, data.warnings), data);
  data.preprocessing = schema::preprocessingOf(dataset);
  if (dataset.standardize)
    prepareStandardizing(dataset, data);
  return data;
}

std::string Data::hash() const {
  Sha256 digest;
  const auto add = [&](const Feed &feed) {
    const uint64_t count = feed.array->size();
    digest.add(&count, sizeof count);
    feed.array->forEachBlock([&](auto block) { digest.add(block.data(), block.size()); });
  };
  for (const Rows *rows : {train.rows.get(), test.rows.get()}) {
    if (!rows)
      continue;
    std::ranges::for_each(rows->inputs, add);
    if (rows->target.array != rows->inputs.front().array)
      add(rows->target);
    digest.addCounted(std::vector{rows->target.offset, rows->target.length});
  }
  return digest.finishAsHex();
}

} // namespace voltaic::rt
