#include "runtime/data/Table.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"
#include "runtime/data/Sheet.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <numeric>
#include <set>
#include <unordered_map>

namespace voltaic::rt {
namespace {

using Columns = std::vector<size_t>;
using Warnings = std::vector<std::string>;

/// The most classes that labels may imply when nothing says how many there are.
constexpr int64_t kMostClasses = 1 << 20;

struct Layout {
  Columns inputs, targets;
  std::optional<size_t> label;
};

std::string listColumns(const Sheet &sheet, const Columns &columns) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> shown;
  for (size_t index = 0; index < std::min(columns.size(), kMostShown); ++index)
    shown.push_back(sheet.describeColumn(columns[index]));
  return fmt::format("{}{}", fmt::join(shown, ", "), columns.size() > kMostShown ? ", ..." : "");
}

Columns allColumns(const Sheet &sheet) {
  Columns columns(sheet.columns());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

size_t findLabel(const Sheet &sheet, const std::string &labelColumn) {
  if (const auto index = parseNumber<size_t>(labelColumn)) {
    if (*index >= sheet.columns())
      fail("`label_col` is {}, but the columns of {} go from 0 to {}", *index, sheet.name(),
           sheet.columns() - 1);
    return *index;
  }
  if (sheet.header().empty())
    fail("`label_col` is `{}`, but {} has no header; give the column's index, counted from 0",
         labelColumn, sheet.name());
  const auto column = sheet.findColumn(labelColumn);
  if (!column)
    fail("`label_col` is `{}`, but the columns of {} are {}", labelColumn, sheet.name(),
         listColumns(sheet, allColumns(sheet)));
  if (std::ranges::count(sheet.header(), sheet.header()[*column]) > 1)
    fail("`label_col` is `{}`, but {} has several columns of that name; give the index of one",
         labelColumn, sheet.name());
  return *column;
}

/// Drops the unnamed first column in which pandas and R number the rows, if it is one too many.
void dropRowNumbers(const Sheet &sheet, Columns &free, size_t needed, Warnings &warnings) {
  if (free.size() <= needed || free[0] != 0 || sheet.header().empty() || !sheet.header()[0].empty())
    return;
  free.erase(free.begin());
  warnings.push_back(
      fmt::format("{}: the first column has no name, and is skipped as row numbers", sheet.name()));
}

/// The columns among `free` with those names, if each name finds one of its own.
std::optional<Columns> matchNames(const Sheet &sheet, const Columns &free,
                                  const std::vector<std::string> &names) {
  std::unordered_multimap<std::string_view, size_t> exact;
  for (size_t column : free)
    exact.emplace(sheet.header()[column], column);
  std::set<size_t> unused(free.begin(), free.end());
  Columns columns;
  for (const std::string &name : names) {
    const auto column = exact.count(name) == 1 ? exact.find(name)->second : sheet.findColumn(name);
    if (!column || unused.erase(*column) == 0)
      return std::nullopt;
    columns.push_back(*column);
  }
  return columns;
}

/// Moves the input columns out of `free`. Says whether they were found by name.
bool takeInputs(const Sheet &sheet, Columns &free, size_t width,
                const std::vector<std::string> &names, Columns &inputs, Warnings &warnings) {
  if (free.size() < width)
    fail("the model takes {} inputs, but {} has only {} column{} for them", width, sheet.name(),
         free.size(), free.size() == 1 ? "" : "s");
  inputs.assign(free.begin(), free.begin() + std::ptrdiff_t(width));
  bool byName = !sheet.header().empty() && names.size() == width;
  const auto nameOf = [&](size_t column) { return sheet.header()[column]; };
  if (byName && !std::ranges::equal(inputs, names, {}, nameOf)) {
    const auto named = matchNames(sheet, free, names);
    byName = named.has_value();
    if (named)
      inputs = *named;
    else
      warnings.push_back(fmt::format("{}: the columns are not named as in the training table, so "
                                     "the inputs are the leftmost: {}",
                                     sheet.name(), listColumns(sheet, inputs)));
  }
  const std::set<size_t> taken(inputs.begin(), inputs.end());
  std::erase_if(free, [&](size_t column) { return taken.contains(column); });
  return byName;
}

void warnUnused(const Sheet &sheet, const Columns &unused, size_t width, Warnings &warnings) {
  if (!unused.empty())
    warnings.push_back(fmt::format("{}: the model takes {} input{}, which leaves out column{} {}",
                                   sheet.name(), width, width == 1 ? "" : "s",
                                   unused.size() == 1 ? "" : "s", listColumns(sheet, unused)));
}

Layout chooseLayout(const Sheet &sheet, const schema::DatasetT &dataset, Warnings &warnings) {
  const size_t inputs = elementCount(dataset.input_shape);
  Layout layout;
  Columns free = allColumns(sheet);
  if (dataset.target_kind == schema::TargetKind::Labels) {
    layout.label = findLabel(sheet, dataset.label_col);
    std::erase(free, *layout.label);
    dropRowNumbers(sheet, free, inputs, warnings);
    takeInputs(sheet, free, inputs, dataset.input_names, layout.inputs, warnings);
    warnUnused(sheet, free, inputs, warnings);
    return layout;
  }
  const size_t targets = elementCount(dataset.target_shape);
  dropRowNumbers(sheet, free, inputs + targets, warnings);
  if (free.size() != inputs + targets)
    fail("{} has {} columns, but the model needs {}: {} for its inputs, then {} for its targets{}",
         sheet.name(), free.size(), inputs + targets, inputs, targets,
         targets > 1 ? "; if one column holds class labels, name it with `label_col`" : "");
  takeInputs(sheet, free, inputs, dataset.input_names, layout.inputs, warnings);
  layout.targets = std::move(free);
  return layout;
}

int32_t readLabel(Sheet &sheet, const Record &row, size_t column, int64_t classes) {
  const std::string &cell = row.cells[column];
  if (!cell.empty() && !parseCell(cell))
    sheet.failAt(row, column,
                 fmt::format("the label {} is not a number, and words as labels are not supported "
                             "yet; number the classes from 0",
                             excerpt(cell)));
  const double label = sheet.number(row, column);
  if (label < 0 || label >= static_cast<double>(classes) || label != static_cast<int32_t>(label))
    sheet.failAt(
        row, column,
        fmt::format("the label is {}, but must be a whole number from 0 to {}", cell, classes - 1));
  return static_cast<int32_t>(label);
}

Rows readRows(Sheet &sheet, const Layout &layout, int64_t classes) {
  Rows rows;
  sheet.forEachRow([&](const Record &row) {
    for (size_t column : layout.inputs)
      rows.inputs.push_back(static_cast<float>(sheet.number(row, column)));
    for (size_t column : layout.targets)
      rows.values.push_back(static_cast<float>(sheet.number(row, column)));
    if (layout.label)
      rows.labels.push_back(readLabel(sheet, row, *layout.label, classes));
    ++rows.count;
  });
  if (rows.count == 0)
    fail("{} has no rows of data", sheet.name());
  return rows;
}

void describeShapes(const Sheet &sheet, schema::DatasetT &dataset, const DatasetHints &hints) {
  const bool labelled = !dataset.label_col.empty();
  if (!labelled && dataset.num_classes != 0)
    fail("dataset `{}` has `num_classes` but no `label_col` to say which column holds the labels",
         dataset.name);
  if (labelled && dataset.num_classes == 0)
    dataset.num_classes = hints.outputWidth;
  const int64_t targets = labelled ? 1 : std::max<int64_t>(hints.outputWidth, 1);
  const int64_t rest = std::max<int64_t>(static_cast<int64_t>(sheet.columns()) - targets, 1);
  dataset.input_shape = {hints.inputWidth > 0 ? hints.inputWidth : rest};
  dataset.input_names.clear();
  dataset.target_kind = labelled ? schema::TargetKind::Labels : schema::TargetKind::Values;
  dataset.target_shape = labelled ? std::vector<int64_t>() : std::vector{targets};
}

} // namespace

void describeTable(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings) {
  Sheet sheet(dataset.source, warnings);
  describeShapes(sheet, dataset, hints);
  const Layout layout = chooseLayout(sheet, dataset, warnings);
  const bool classesKnown = dataset.num_classes != 0;
  const Rows rows = readRows(sheet, layout, classesKnown ? dataset.num_classes : kMostClasses);
  dataset.rows = rows.count;
  if (layout.label && !classesKnown)
    dataset.num_classes = std::max(std::ranges::max(rows.labels) + 1, 2);
  if (!sheet.header().empty())
    for (size_t column : layout.inputs)
      dataset.input_names.push_back(sheet.header()[column]);
  if (!dataset.test_source.empty())
    readTable(dataset.test_source, dataset, warnings);
}

Rows readTable(const std::filesystem::path &file, const schema::DatasetT &dataset,
               Warnings &warnings) {
  Sheet sheet(file, warnings);
  return readRows(sheet, chooseLayout(sheet, dataset, warnings), dataset.num_classes);
}

std::vector<float> readInputs(const std::filesystem::path &file, int64_t width,
                              const std::vector<std::string> &names, Warnings &warnings) {
  Sheet sheet(file, warnings);
  Columns free = allColumns(sheet);
  Layout layout;
  dropRowNumbers(sheet, free, width, warnings);
  if (!takeInputs(sheet, free, width, names, layout.inputs, warnings))
    warnUnused(sheet, free, width, warnings);
  return readRows(sheet, layout, 0).inputs;
}

} // namespace voltaic::rt
