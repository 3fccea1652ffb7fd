#include "runtime/data/ArraySets.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"
#include "runtime/data/ArrayFile.h"

namespace voltaic::rt {
namespace {

using schema::ElementType;
using schema::TargetKind;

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
  return Feed(field.type == ElementType::I32 ? toIntegers(std::move(array), origin)
                                             : std::move(array));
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
  if (dataset.num_classes == 0 && target.type == ElementType::I32 && oneEach &&
      hints.outputWidth > 1)
    dataset.num_classes = hints.outputWidth;
  // Labels are often saved as a column, or as floats.
  if (dataset.num_classes > 0 && oneEach) {
    target.shape.clear();
    target.type = ElementType::I32;
  }
  if (target.type != ElementType::I32)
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
    if (!dataset.autoencodes)
      result.target = readField(*dataset.target, -1, computed);
    return result;
  }

  /// Checks the files alone. `rows` is that of the computed arrays, or 0.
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
  dataset.test_rows = SplitReader(dataset, true).countRows(dataset.test_rows);
}

Sources readArrays(const schema::DatasetT &dataset, ComputedArrays &computed) {
  return {SplitReader(dataset, false).read(computed),
          dataset.test_rows == 0 ? Rows() : SplitReader(dataset, true).read(computed)};
}

} // namespace voltaic::rt
