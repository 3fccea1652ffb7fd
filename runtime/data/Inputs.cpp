#include "runtime/data/Inputs.h"

#include "runtime/data/Sources.h"
#include "runtime/data/Standardize.h"
#include "runtime/data/Table.h"
#include "runtime/formats/ArrayFile.h"
#include "runtime/formats/Records.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"

#include <cmath>

namespace voltaic::rt {
namespace {

using Fields = std::span<const schema::FieldT>;

int64_t widthOf(Fields fields) {
  int64_t width = 0;
  for (const schema::FieldT &field : fields)
    width += elementCount(field.shape);
  return width;
}

/// Returns the inputs that are not id columns. The id columns come last.
Fields numericFields(Fields fields, const schema::PreprocessingT &preprocessing) {
  const size_t ids = preprocessing.ids.size();
  if (ids > fields.size() || !std::ranges::all_of(fields.last(ids), [](const auto &field) {
        return field.type == schema::DType::I32;
      }))
    fail("the weights were trained on a table with {}; declare that dataset",
         counted(static_cast<int64_t>(ids), "id column"));
  return fields.first(fields.size() - ids);
}

/// Throws unless the window that was saved with the weights fits the model's input ports.
void checkWindow(Fields fields, size_t numeric, int64_t window) {
  const auto isOneWindow = [&](const auto &ids) { return elementCount(ids.shape) == window; };
  if (window > 1 && (numeric > 1 || widthOf(fields.first(numeric)) % window != 0 ||
                     !std::ranges::all_of(fields.subspan(numeric), isOneWindow)))
    fail("the weights were trained on windows of {} rows, which do not fit the model's input",
         window);
}

Feed feedFor(const schema::FieldT &field, Array array, const std::string &origin) {
  return Feed(field.type == schema::DType::I32 ? toIntegers(std::move(array), origin)
                                               : std::move(array));
}

/// Rounds the numbers only as far as the field's type needs, and keeps them for `standardize`.
Feed feedOfNumbers(const schema::FieldT &field, int64_t rows, std::vector<double> numbers,
                   const std::string &origin) {
  const std::vector<int64_t> shape{rows, std::ssize(numbers) / rows};
  if (field.type != schema::DType::I32) {
    Array array{shape, std::vector<float>(numbers.begin(), numbers.end())};
    keepUnrounded(array, std::move(numbers));
    return Feed(std::move(array));
  }
  std::vector<int32_t> integers;
  integers.reserve(numbers.size());
  for (const double number : numbers) {
    if (number != std::trunc(number) || std::abs(number) > INT32_MAX)
      fail("{}: row {} has {}, where the model takes a whole number", origin,
           std::ssize(integers) / shape[1] + 1, number);
    integers.push_back(static_cast<int32_t>(number));
  }
  return Feed(Array{shape, std::move(integers)});
}

/// Divides the columns of `all` among the fields, from left to right.
std::vector<Feed> splitColumns(Array all, Fields fields, const std::string &origin) {
  if (fields.size() == 1 && (fields[0].type != schema::DType::I32 || !all.forEachUnrounded))
    return {feedFor(fields[0], std::move(all), origin)};
  requireMemory(all.size() * (sizeof(double) + sizeof(float)), origin);
  std::vector<std::vector<double>> numbers;
  // The field of each column, and the column's place in it.
  std::vector<std::pair<size_t, int64_t>> places;
  for (const schema::FieldT &field : fields) {
    for (int64_t place = 0; place < elementCount(field.shape); ++place)
      places.emplace_back(numbers.size(), place);
    numbers.emplace_back(all.rows() * elementCount(field.shape));
  }
  visitUnrounded(all, [&, width = all.rowWidth()](double value, int64_t index) {
    const auto [field, place] = places[index % width];
    numbers[field][index / width * elementCount(fields[field].shape) + place] = value;
  });
  std::vector<Feed> feeds;
  for (size_t field = 0; field < fields.size(); ++field)
    feeds.push_back(feedOfNumbers(fields[field], all.rows(), std::move(numbers[field]), origin));
  return feeds;
}

Rows readArrayInputs(const std::filesystem::path &file, Fields fields) {
  Array array = readArray(file);
  const std::vector<int64_t> wanted =
      fields.size() == 1 ? fields[0].shape : std::vector{widthOf(fields)};
  if (array.shape == wanted && array.rowWidth() != widthOf(fields))
    array.shape.insert(array.shape.begin(), 1);
  if (!readsAs(array.rowShape(), wanted))
    fail("{} has the shape {}, but the model takes rows of the shape {}", file.string(),
         showShape(array.shape), showShape(wanted));
  return {file, splitColumns(std::move(array), fields, file)};
}

Split finish(Rows rows, int64_t window, const schema::Fields &fields,
             const schema::PreprocessingT &preprocessing) {
  if (rows.count() < window)
    fail("{} has {} rows, but the model takes windows of {}", rows.origin, rows.count(), window);
  standardize(rows, fields, preprocessing);
  for (Feed &input : rows.inputs)
    input.length = window;
  Split all = wholeOf(std::move(rows));
  all.members.resize(all.size() - window + 1);
  return all;
}

} // namespace

Split readInputFile(const std::filesystem::path &file, const schema::Fields &fields,
                    const schema::PreprocessingT &preprocessing, Warnings &warnings) {
  if (schema::isRagged(fields))
    return finish(readRaggedInputs(file, fields.front(), preprocessing, warnings), 1, fields, {});
  const Fields numeric = numericFields(fields, preprocessing);
  if (namesArray(file)) {
    if (!preprocessing.ids.empty())
      fail("the model takes ids, so its input must be a table, not {}", file.string());
    return finish(readArrayInputs(file, fields), 1, fields, preprocessing);
  }
  const int64_t window = std::max<int64_t>(preprocessing.window, 1);
  checkWindow(fields, numeric.size(), window);
  Rows rows = readTableInputs(file, preprocessing, widthOf(numeric) / window, warnings);
  if (!numeric.empty()) {
    const std::vector<Feed> feeds = splitColumns(*rows.inputs.front().array, numeric, rows.origin);
    rows.inputs.insert(rows.inputs.erase(rows.inputs.begin()), feeds.begin(), feeds.end());
  }
  return finish(std::move(rows), window, fields, preprocessing);
}

Split readInputCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::Fields &fields, const schema::PreprocessingT &preprocessing) {
  if (schema::isRagged(fields))
    return finish(readRaggedCells(cells, fields.front(), preprocessing), 1, fields, {});
  const size_t firstId = numericFields(fields, preprocessing).size();
  Rows rows{"the `input` lines", {}};
  int64_t first = 0;
  for (size_t index = 0; index < fields.size(); ++index) {
    const int64_t width = elementCount(fields[index].shape);
    std::vector<double> values;
    for (const std::vector<std::string> &row : cells) {
      for (const std::string &cell : std::span(row).subspan(first, width)) {
        const std::optional<double> value =
            index < firstId ? parseCell(cell)
                            : numberOfId(*preprocessing.ids[index - firstId], cell);
        if (!value)
          fail("the input {} is not a number", excerpt(cell));
        values.push_back(*value);
      }
    }
    rows.inputs.push_back(
        feedOfNumbers(fields[index], std::ssize(cells), std::move(values), rows.origin));
    first += width;
  }
  return finish(std::move(rows), 1, fields, preprocessing);
}

} // namespace voltaic::rt
