#include "runtime/data/Sources.h"

#include "runtime/support/Counted.h"
#include "runtime/support/Threefry.h"

namespace voltaic::rt {
namespace {

using schema::DType;
using schema::TargetKind;

constexpr int64_t kMaxNumbers = int64_t{1} << 30;

void describeXor(schema::DatasetT &dataset, const DatasetHints &hints) {
  const int64_t outputs = dataset.num_classes > 0 ? 2 : 1;
  if (dataset.num_classes > 0 && dataset.num_classes != 2)
    fail("XOR data has 2 classes, not {}", dataset.num_classes);
  if (hints.inputWidth > 0 && hints.inputWidth != 2)
    fail("XOR data has 2 inputs, but the model takes {}", hints.inputWidth);
  if (!dataset.autoencodes && hints.outputWidth > 0 && hints.outputWidth != outputs)
    fail("XOR data needs a model with {}, but this one has {}", counted(outputs, "output"),
         hints.outputWidth);
  dataset.shape = {2};
}

void describeSynthetic(schema::DatasetT &dataset, const DatasetHints &hints) {
  if (dataset.context > 0) {
    if (dataset.num_classes == 0)
      fail("synthetic tokens need `num_classes`, the size of their vocabulary");
    dataset.shape = {dataset.context};
  } else if (dataset.shape.empty()) {
    if (hints.inputWidth <= 0)
      fail("synthetic dataset `{}` needs a `shape`, as the model has no `layers`", dataset.name);
    dataset.shape = {hints.inputWidth};
  }
}

schema::FieldT targetOf(const schema::DatasetT &dataset, const DatasetHints &hints) {
  if (dataset.num_classes > 0)
    return schema::makeField(DType::I32,
                             dataset.context > 0 ? dataset.shape : std::vector<int64_t>());
  return dataset.target ? *dataset.target
                        : schema::makeField(DType::F32, {std::max<int64_t>(hints.outputWidth, 1)});
}

/// Draws multiples of 2^-23 in [-1, 1). Every operation is exact, so all machines agree.
std::vector<float> drawUniform(Key key, int64_t count) {
  std::vector<float> values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = static_cast<float>(randomBits(key, index) >> 8) * 0x1p-23F - 1;
  return values;
}

std::vector<int32_t> drawClasses(Key key, int64_t count, int64_t classes) {
  std::vector<int32_t> values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = static_cast<int32_t>(randomBits(key, index) * classes >> 32);
  return values;
}

Feed draw(const schema::DatasetT &dataset, const schema::FieldT &field, Key key) {
  const int64_t width = elementCount(field.shape);
  Array array{{dataset.rows, width}, {}};
  if (field.type == DType::I32)
    array.values = drawClasses(key, dataset.rows * width, dataset.num_classes);
  else
    array.values = drawUniform(key, dataset.rows * width);
  return Feed(std::move(array));
}

Rows xorRows(const std::string &origin, int64_t count) {
  std::vector<int32_t> inputs, targets;
  for (int32_t row = 0; row < count; ++row) {
    inputs.insert(inputs.end(), {row >> 1 & 1, row & 1});
    targets.push_back((row >> 1 ^ row) & 1);
  }
  return {origin, {Feed({{count, 2}, inputs})}, Feed({{count}, targets})};
}

} // namespace

void describeGenerated(schema::DatasetT &dataset, const DatasetHints &hints) {
  if (dataset.kind == schema::DatasetKind::Xor)
    describeXor(dataset, hints);
  else
    describeSynthetic(dataset, hints);
  schema::addInput(dataset,
                   schema::makeField(dataset.context > 0 ? DType::I32 : DType::F32, dataset.shape));
  dataset.target = std::make_unique<schema::FieldT>(targetOf(dataset, hints));
  dataset.target_kind = dataset.num_classes > 0 ? TargetKind::Labels : TargetKind::Values;

  if (dataset.rows == 0)
    dataset.rows = hints.batch;
  if (dataset.rows <= 0)
    fail("dataset `{}` needs at least one row", dataset.name);
  const int64_t width = elementCount(dataset.shape) + elementCount(dataset.target->shape);
  if (dataset.rows > kMaxNumbers / width)
    fail("dataset `{}` would have {} rows of {} numbers; the limit is {} numbers in all",
         dataset.name, dataset.rows, width, kMaxNumbers);
}

Rows generateRows(const schema::DatasetT &dataset, int64_t seed) {
  const std::string origin = fmt::format("`{}`", dataset.name);
  if (dataset.kind == schema::DatasetKind::Xor)
    return xorRows(origin, dataset.rows);
  const Key key = streamKey(seed, Stream::Data);
  return {origin,
          {draw(dataset, *dataset.inputs.front(), split(key, 0))},
          draw(dataset, *dataset.target, split(key, 1))};
}

} // namespace voltaic::rt
