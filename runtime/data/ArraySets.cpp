#include "runtime/data/Sources.h"

#include "runtime/data/SequenceFile.h"
#include "runtime/formats/ArrayFile.h"
#include "runtime/support/Error.h"

namespace voltaic::rt {
namespace {

using schema::DType;
using schema::TargetKind;

/// Whether both arrays are rows of integers, and each label that is not ignored equals its token.
bool repeatsTokens(const Array &labels, const Array &tokens) {
  if (labels.shape != tokens.shape || labels.shape.size() != 2 || labels.rowWidth() < 2 ||
      !labels.isInteger() || !tokens.isInteger())
    return false;
  bool anyCounts = false;
  bool differs = false;
  std::vector<double> block(kBlockElements);
  for (int64_t first = 0; first < labels.size() && !differs; first += kBlockElements) {
    const int64_t count = std::min(kBlockElements, labels.size() - first);
    tokens.forEach(first, count,
                   [&](double token, int64_t index) { block[index - first] = token; });
    labels.forEach(first, count, [&](double label, int64_t index) {
      anyCounts |= label != kIgnoredLabel;
      differs |= label != kIgnoredLabel && label != block[index - first];
    });
  }
  return anyCounts && !differs;
}

/// Moves each row one place to the left, and ends it with the ignored label.
Array shiftedLabels(const std::shared_ptr<const Array> &labels) {
  const auto read = [labels](int64_t first, int64_t count, void *to) {
    const std::span shifted(static_cast<int32_t *>(to), count);
    labels->forEach(first + 1, std::min(count, labels->size() - first - 1),
                    [&](double label, int64_t index) {
                      shifted[index - first - 1] = static_cast<int32_t>(label);
                    });
    const int64_t length = labels->rowWidth();
    for (int64_t last = length - 1 - first % length; last < count; last += length)
      shifted[last] = kIgnoredLabel;
  };
  if (labels->reader)
    return {.shape = labels->shape, .values = std::vector<int32_t>(), .reader = read};
  std::vector<int32_t> values(labels->size());
  read(0, labels->size(), values.data());
  return {labels->shape, std::move(values)};
}

void checkShift(const schema::DatasetT &dataset, const Array &tokens, const Array &labels,
                const std::string &origin) {
  if (dataset.label_shift == schema::LabelShift::Unstated && repeatsTokens(labels, tokens))
    failAtRepeatedTokens(origin);
}

/// The first array sets `rows`, and the others must agree.
void agreeOnRows(const Array &array, const std::string &origin, int64_t &rows) {
  if (array.shape.empty())
    fail("{} holds one number, but its first axis must be the rows", origin);
  if (rows != 0 && array.rows() != rows)
    fail("{} has {} rows, but the split's other arrays have {}", origin, array.rows(), rows);
  rows = array.rows();
}

void requireRowShape(const std::vector<int64_t> &found, const std::vector<int64_t> &wanted,
                     const std::string &origin) {
  if (!readsAs(found, wanted))
    fail("{} has rows of the shape {}, but the dataset's are {}", origin, showShape(found),
         showShape(wanted));
}

Feed conform(Array array, const schema::FieldT &field, const std::string &origin, int64_t &rows) {
  agreeOnRows(array, origin, rows);
  requireRowShape(array.rowShape(), field.shape, origin);
  return Feed(field.type == DType::I32 ? toIntegers(std::move(array), origin) : std::move(array));
}

void describeTarget(schema::DatasetT &dataset, const DatasetHints &hints) {
  schema::FieldT &target = *dataset.target;
  std::optional<Array> array;
  if (!target.file.empty()) {
    array = readArray(target.file);
    agreeOnRows(*array, target.file, dataset.rows);
    target.type = array->type();
    target.shape = array->rowShape();
  }
  const bool oneEach = elementCount(target.shape) == 1;
  if (dataset.num_classes == 0 && target.type == DType::I32 && oneEach && hints.outputWidth > 1)
    dataset.num_classes = hints.outputWidth;
  // Labels are often saved as a column, or as floats.
  if (dataset.num_classes > 0 && oneEach) {
    target.shape.clear();
    target.type = DType::I32;
  }
  if (target.type != DType::I32)
    return;
  dataset.target_kind = TargetKind::Labels;
  if (array)
    dataset.num_classes =
        std::max({dataset.num_classes, int64_t{2},
                  checkLabels(*array, dataset.num_classes, /*mayBeIgnored=*/true, target.file)});
}

class SplitReader {
public:
  SplitReader(const schema::DatasetT &dataset, bool isTest) : dataset(dataset), isTest(isTest) {}

  Rows read(ComputedArrays &computed) {
    Rows result{originOf(*dataset.inputs.front(), 0), {}};
    for (int64_t index = 0; index < std::ssize(dataset.inputs); ++index)
      result.inputs.push_back(readField(*dataset.inputs[index], index, computed));
    if (dataset.autoencodes)
      return result;
    result.target = readField(*dataset.target, -1, computed);
    if (dataset.label_shift == schema::LabelShift::On)
      result.target = Feed(shiftedLabels(result.target.array));
    else if (!fileOf(*dataset.target).empty())
      checkShift(dataset, *result.inputs.front().array, *result.target.array,
                 fileOf(*dataset.target));
    return result;
  }

  /// Checks the split's files, and counts their rows. `knownRows` is that of computed arrays, or 0.
  int64_t countRows(int64_t knownRows) {
    rows = knownRows;
    ComputedArrays none;
    for (int64_t index = -1; index < std::ssize(dataset.inputs); ++index) {
      const schema::FieldT *field = (index < 0 ? dataset.target : dataset.inputs[index]).get();
      if (field && !fileOf(*field).empty())
        readField(*field, index, none);
    }
    return rows;
  }

private:
  const std::string &fileOf(const schema::FieldT &field) const {
    return isTest ? field.test_file : field.file;
  }

  std::string originOf(const schema::FieldT &field, int64_t index) const {
    return fileOf(field).empty() ? fmt::format("the {}{} of `{}`", isTest ? "test " : "",
                                               index < 0 ? "targets" : "inputs", dataset.name)
                                 : fileOf(field);
  }

  Feed readField(const schema::FieldT &field, int64_t index, ComputedArrays &computed) {
    const std::string origin = originOf(field, index);
    Array array = fileOf(field).empty()
                      ? std::move(computed.at(schema::computedName(index, isTest)))
                      : readArray(origin);
    if (index < 0 && dataset.target_kind == TargetKind::Labels)
      checkLabels(array, dataset.num_classes, /*mayBeIgnored=*/true, origin);
    return conform(std::move(array), field, origin, rows);
  }

  const schema::DatasetT &dataset;
  bool isTest;
  int64_t rows = 0;
};

} // namespace

void describeArrays(schema::DatasetT &dataset, const DatasetHints &hints) {
  for (const auto &input : dataset.inputs) {
    if (input->file.empty())
      continue;
    const Array array = readArray(input->file);
    agreeOnRows(array, input->file, dataset.rows);
    input->type = array.type();
    input->shape = array.rowShape();
  }
  if (schema::FieldT &first = *dataset.inputs.front(); !dataset.shape.empty()) {
    requireRowShape(first.shape, dataset.shape, first.file.empty() ? "`inputs`" : first.file);
    first.shape = dataset.shape;
  }
  if (!dataset.autoencodes)
    describeTarget(dataset, hints);
  if (dataset.label_shift == schema::LabelShift::On &&
      (dataset.target_kind != TargetKind::Labels || dataset.target->shape.size() != 1))
    fail("`shift_labels` needs `targets` of integers with the shape [rows, length]");
  if (const std::string &tokens = dataset.inputs.front()->file;
      dataset.label_shift == schema::LabelShift::Unstated && !tokens.empty() &&
      !dataset.target->file.empty())
    checkShift(dataset, readArray(tokens), readArray(dataset.target->file), dataset.target->file);
  dataset.test_rows = SplitReader(dataset, true).countRows(dataset.test_rows);
}

Sources readArrays(const schema::DatasetT &dataset, ComputedArrays &computed) {
  return {SplitReader(dataset, false).read(computed),
          dataset.test_rows == 0 ? Rows() : SplitReader(dataset, true).read(computed)};
}

} // namespace voltaic::rt
