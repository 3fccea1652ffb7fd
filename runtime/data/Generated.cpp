#include "runtime/data/Generated.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"
#include "runtime/core/Threefry.h"

namespace voltaic::rt {
namespace {

using schema::TargetKind;

constexpr int64_t kMostNumbers = int64_t{1} << 30;

void describeXor(schema::DatasetT &dataset, const DatasetHints &hints) {
  const int64_t outputs = dataset.num_classes > 0 ? 2 : 1;
  if (dataset.num_classes > 0 && dataset.num_classes != 2)
    fail("XOR data has 2 classes, not {}", dataset.num_classes);
  if (hints.inputWidth > 0 && hints.inputWidth != 2)
    fail("XOR data has 2 inputs, but the model takes {}", hints.inputWidth);
  if (hints.outputWidth > 0 && hints.outputWidth != outputs)
    fail("XOR data needs a model with {} output{}, but this one has {}", outputs,
         outputs == 1 ? "" : "s", hints.outputWidth);
  dataset.input_shape = {2};
  dataset.target_shape = {1};
}

void describeSynthetic(schema::DatasetT &dataset, const DatasetHints &hints) {
  if (dataset.input_shape.empty()) {
    if (hints.inputWidth <= 0)
      fail("synthetic dataset `{}` needs a `shape`, as the model has no `layers`", dataset.name);
    dataset.input_shape = {hints.inputWidth};
  }
  if (dataset.target_shape.empty() && dataset.num_classes == 0)
    dataset.target_shape = {std::max<int64_t>(hints.outputWidth, 1)};
}

/// Multiples of 2^-23 in [-1, 1). Every operation is exact.
std::vector<float> drawUniform(Key key, int64_t count) {
  std::vector<float> values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = static_cast<float>(randomBits(key, index) >> 8) * 0x1p-23F - 1;
  return values;
}

Rows drawRows(const schema::DatasetT &dataset, Key key) {
  Rows rows;
  rows.count = dataset.rows;
  rows.inputs = drawUniform(split(key, 0), rows.count * elementCount(dataset.input_shape));
  const Key targetKey = split(key, 1);
  if (dataset.target_kind == TargetKind::Values)
    rows.values = drawUniform(targetKey, rows.count * elementCount(dataset.target_shape));
  else
    for (int64_t row = 0; row < rows.count * elementCount(dataset.target_shape); ++row)
      rows.labels.push_back(
          static_cast<int32_t>(randomBits(targetKey, row) * dataset.num_classes >> 32));
  if (dataset.target_kind == TargetKind::Labels && !dataset.target_shape.empty())
    for (size_t index = 0; index < rows.labels.size(); ++index)
      rows.tokens.push_back(
          static_cast<int32_t>(randomBits(split(key, 0), index) * dataset.num_classes >> 32));
  return rows;
}

Rows xorRows(const schema::DatasetT &dataset) {
  Rows rows;
  rows.count = dataset.rows;
  for (int32_t row = 0; row < rows.count; ++row) {
    const int32_t left = row >> 1 & 1;
    const int32_t right = row & 1;
    rows.inputs.push_back(static_cast<float>(left));
    rows.inputs.push_back(static_cast<float>(right));
    if (dataset.target_kind == TargetKind::Labels)
      rows.labels.push_back(left ^ right);
    else
      rows.values.push_back(static_cast<float>(left ^ right));
  }
  return rows;
}

} // namespace

void describeGenerated(schema::DatasetT &dataset, const DatasetHints &hints) {
  if (dataset.kind == schema::DatasetKind::Xor)
    describeXor(dataset, hints);
  else
    describeSynthetic(dataset, hints);
  dataset.target_kind = dataset.num_classes > 0 ? TargetKind::Labels : TargetKind::Values;
  if (dataset.target_kind == TargetKind::Labels && dataset.kind == schema::DatasetKind::Xor)
    dataset.target_shape.clear();

  if (dataset.rows == 0)
    dataset.rows = hints.batch;
  if (dataset.rows <= 0)
    fail("dataset `{}` needs at least one row", dataset.name);
  const int64_t width = elementCount(dataset.input_shape) + elementCount(dataset.target_shape);
  if (dataset.rows > kMostNumbers / width)
    fail("dataset `{}` would have {} rows of {} numbers; the limit is {} numbers in all",
         dataset.name, dataset.rows, width, kMostNumbers);
}

Rows generateRows(const schema::DatasetT &dataset, int64_t seed) {
  if (dataset.kind == schema::DatasetKind::Xor)
    return xorRows(dataset);
  return drawRows(dataset, streamKey(seed, Stream::Data));
}

} // namespace voltaic::rt
