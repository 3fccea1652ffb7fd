#include "runtime/data/Columns.h"

#include "runtime/formats/TextFile.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <numeric>
#include <set>
#include <utility>

namespace voltaic::rt {
namespace {

using Names = std::vector<std::string>;

/// The letters of `column_uses`.
constexpr char kInputUse = 'i', kTargetUse = 't', kNoUse = '-';

std::string listColumns(const Sheet &sheet, const Columns &columns) {
  Names shown;
  for (const size_t column : columns)
    shown.push_back(sheet.describeColumn(column));
  return listSome(shown);
}

Columns allColumns(const Sheet &sheet) {
  Columns columns(sheet.columns());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

size_t findColumn(const Sheet &sheet, std::string_view property, const std::string &selector) {
  const std::string given =
      fmt::format("`{}` {}", property, property.ends_with("_col") ? "is" : "has");
  if (const auto index = parseNumber<size_t>(selector)) {
    if (*index >= sheet.columns())
      fail("{} {}, but the columns of {} go from 0 to {}", given, *index, sheet.name(),
           sheet.columns() - 1);
    return *index;
  }
  if (sheet.header().empty())
    fail("{} `{}`, but {} has no header; give the column's index, counted from 0", given, selector,
         sheet.name());
  const auto column = sheet.findColumn(selector);
  if (!column)
    fail("{} `{}`, but the columns of {} are {}", given, selector, sheet.name(),
         listColumns(sheet, allColumns(sheet)));
  if (std::ranges::count(sheet.header(), sheet.header()[*column]) > 1)
    fail("{} `{}`, but {} has several columns of that name; give the index of one", given, selector,
         sheet.name());
  return *column;
}

Names idNames(const schema::PreprocessingT &preprocessing) {
  Names names;
  for (const auto &ids : preprocessing.ids)
    if (!ids->column.empty())
      names.push_back(ids->column);
  return names;
}

bool recordsNames(const schema::PreprocessingT &preprocessing) {
  return !preprocessing.input_names.empty() || !preprocessing.target_names.empty() ||
         !idNames(preprocessing).empty();
}

/// Fails if the sheet has a header that lacks one of the training table's `names`.
void requireNames(const Sheet &sheet, const Names &names) {
  if (sheet.header().empty())
    return;
  for (const std::string &name : names)
    if (!name.empty() && !sheet.findColumn(name))
      fail("{} has no column {}, which the model was trained with; its columns are {}. Name them "
           "as in the training table",
           sheet.name(), excerpt(name), listColumns(sheet, allColumns(sheet)));
}

/// Checks the names of columns that were taken by position, as unnamed or repeated ones must be.
void requireNamesAt(const Sheet &sheet, const Columns &columns, const Names &names) {
  requireNames(sheet, names);
  if (!names.empty() && !sheet.header().empty() &&
      !std::ranges::equal(namesOf(sheet, columns), names, equalsIgnoringCase))
    fail("{}: the columns {} are not named as in the training table, some of whose names are empty "
         "or repeated; give both tables the same header",
         sheet.name(), listColumns(sheet, columns));
}

/// Throws if the first row consists of words and could be either a header or data. `mayHaveHeader`
/// is false if the training table has already been taken to have none.
void checkPossibleHeader(const Sheet &sheet, const schema::PreprocessingT &preprocessing,
                         bool mayHaveHeader, std::string_view remedy) {
  const std::optional<Record> &row = sheet.possibleHeader();
  const auto isKnown = [&](const std::string &cell) {
    const auto has = [&](const Names &values) { return std::ranges::count(values, cell) != 0; };
    return has(preprocessing.labels) ||
           std::ranges::any_of(preprocessing.ids,
                               [&](const auto &ids) { return has(ids->values); });
  };
  if (row && mayHaveHeader && std::ranges::none_of(row->cells, isKnown))
    fail("{}:{}: this row, which begins with {}, may be a header or data; {}", sheet.name(),
         row->line, excerpt(row->cells.front()), remedy);
}

std::string askForHeader(Names names) {
  for (std::string &name : names)
    name = excerpt(name);
  return fmt::format("give the file a header with the training table's names ({})",
                     listSome(names));
}

void checkPossibleHeader(const Sheet &sheet, const schema::DatasetT &dataset) {
  const schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  checkPossibleHeader(sheet, preprocessing, dataset.rows == 0 || recordsNames(preprocessing),
                      "give the file a header, and name its columns in the dataset");
}

bool looksLikeIds(const Sheet &sheet, size_t column) {
  if (sheet.header().empty())
    return sheet.countsRows(column);
  static const std::set<std::string_view> kNames{"id", "idx", "index", "key", "row", "unnamed: 0"};
  const std::string name = folded(sheet.header()[column]);
  return kNames.contains(name) || name.ends_with("_id") || name.ends_with(" id");
}

/// Hands out a table's columns, each once.
class Picker {
public:
  Picker(const Sheet &sheet, Warnings &warnings)
      : free(allColumns(sheet)), sheet(sheet), warnings(warnings) {}

  /// Takes the columns with those names, provided that each name matches a different one.
  std::optional<Columns> takeNamed(const Names &names) {
    if (names.empty() || sheet.header().empty())
      return std::nullopt;
    std::unordered_multimap<std::string_view, size_t> exact;
    for (size_t column : free)
      exact.emplace(sheet.header()[column], column);
    std::set<size_t> unused(free.begin(), free.end());
    Columns columns;
    for (const std::string &name : names) {
      const auto column =
          exact.count(name) == 1 ? exact.find(name)->second : sheet.findColumn(name);
      if (name.empty() || !column || unused.erase(*column) == 0)
        return std::nullopt;
      columns.push_back(*column);
    }
    free.assign(unused.begin(), unused.end());
    return columns;
  }

  Columns takeSelected(std::string_view property, const Names &selectors) {
    Columns columns;
    for (const std::string &selector : selectors)
      if (std::erase(free, columns.emplace_back(findColumn(sheet, property, selector))) == 0)
        fail("{}: `{}` names column {}, which already has another use", sheet.name(), property,
             sheet.describeColumn(columns.back()));
    return columns;
  }

  Columns takeLeftmost(size_t count) {
    if (free.size() < count)
      fail("the model takes {} inputs, but {} has only {} for them", count, sheet.name(),
           counted(std::ssize(free), "column"));
    Columns columns(free.begin(), free.begin() + std::ptrdiff_t(count));
    free.erase(free.begin(), free.begin() + std::ptrdiff_t(count));
    return columns;
  }

  /// Drops the unnamed first column in which pandas and R number the rows, if it is one too many.
  void dropRowNumbers(size_t needed) {
    if (free.size() <= needed || free[0] != 0 || sheet.header().empty() ||
        !sheet.header()[0].empty())
      return;
    free.erase(free.begin());
    warnings.push_back(fmt::format(
        "{}: the first column has no name, and is skipped as row numbers", sheet.name()));
  }

  /// Takes the inputs from the positions that they had in the training table. The file may lack
  /// that table's targets, its unused columns, or both.
  Columns takeAsInTraining(const std::string &uses, const Names &names) {
    std::set<Columns> readings;
    for (const std::string &absent : Names{"", {kTargetUse}, {kNoUse}, {kTargetUse, kNoUse}}) {
      std::string present = uses;
      std::erase_if(present, [&](char use) { return absent.find(use) != std::string::npos; });
      if (present.size() != free.size())
        continue;
      Columns inputs;
      for (size_t place = 0; place < present.size(); ++place)
        if (present[place] == kInputUse)
          inputs.push_back(free[place]);
      readings.insert(std::move(inputs));
    }
    if (readings.size() != 1)
      fail("{} has {}, and nothing tells which of them are the model's {}; give it just those, or "
           "all {} of the training table{}",
           sheet.name(), counted(std::ssize(free), "column"),
           counted(std::ranges::count(uses, kInputUse), "input"), uses.size(),
           names.empty() ? "" : ", or " + askForHeader(names));
    free.clear();
    return *readings.begin();
  }

  /// Throws if columns of numbers are left over, since the leftmost need not be the intended ones.
  void refuseSpareNumbers(const Columns &inputs) const {
    Columns spare = free;
    std::erase_if(spare, [&](size_t column) { return !sheet.holdsNumbers(column); });
    if (spare.empty())
      return;
    Columns all = inputs;
    all.insert(all.end(), spare.begin(), spare.end());
    fail("the model takes {}, but {} has {} for them: {}; set the others aside with `ignore_cols`",
         counted(std::ssize(inputs), "input"), sheet.name(), counted(std::ssize(all), "column"),
         listColumns(sheet, all));
  }

  void warnOfUnused(size_t width) {
    if (!free.empty())
      warnings.push_back(fmt::format("{}: the model takes {} input{}, which leaves out column{} {}",
                                     sheet.name(), width, width == 1 ? "" : "s",
                                     free.size() == 1 ? "" : "s", listColumns(sheet, free)));
  }

  Columns free;

private:
  const Sheet &sheet;
  Warnings &warnings;
};

Columns takeRole(Picker &picker, const Sheet &sheet, const Names &recorded,
                 std::string_view property, const Names &selectors) {
  if (auto named = picker.takeNamed(recorded))
    return *named;
  Columns columns = picker.takeSelected(property, selectors);
  // A column that the script names is unambiguous, but one given by index may have moved.
  if (std::ranges::any_of(selectors, [](auto &it) { return parseNumber<size_t>(it).has_value(); }))
    requireNamesAt(sheet, columns, recorded);
  return columns;
}

/// Drops `ignore_cols`. Only the training table must have them; a later file may lack them.
void dropIgnored(Picker &picker, const Sheet &sheet, const Names &selectors, bool mustExist) {
  if (mustExist) {
    picker.takeSelected("ignore_cols", selectors);
    return;
  }
  for (const std::string &selector : selectors) {
    const auto index = parseNumber<size_t>(selector);
    if (const auto column = index ? index : sheet.findColumn(selector))
      std::erase(picker.free, *column);
  }
}

} // namespace

Names namesOf(const Sheet &sheet, const Columns &columns) {
  Names names;
  if (!sheet.header().empty())
    for (size_t column : columns)
      names.push_back(sheet.header()[column]);
  return names;
}

std::string usesOf(const Sheet &sheet, const Layout &layout) {
  // Inputs that were found by name may stand in another order than the model's.
  if (!std::ranges::is_sorted(layout.inputs))
    return "";
  std::string uses(sheet.columns(), kNoUse);
  for (const size_t column : layout.targets)
    uses[column] = kTargetUse;
  for (const Columns *inputs : {&layout.inputs, &layout.ids})
    for (const size_t column : *inputs)
      uses[column] = kInputUse;
  return uses;
}

std::string usesOf(const schema::DatasetT &dataset) {
  if (!dataset.preprocessing || dataset.inputs.empty() || !dataset.target)
    return "";
  const schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  if (!preprocessing.column_uses.empty() || dataset.kind != schema::DatasetKind::Table ||
      recordsNames(preprocessing))
    return preprocessing.column_uses;

  // With no header, every column is given by its index.
  const Names targets = dataset.label_col.empty() ? dataset.target_cols : Names{dataset.label_col};
  const bool targetsAreInputs = dataset.context > 0 && dataset.label_col.empty();
  int64_t inputs = 0;
  for (const auto &input : dataset.inputs)
    inputs += elementCount(input->shape) / std::max<int64_t>(dataset.context, 1);
  std::map<size_t, char> others;
  for (const std::string &selector : dataset.ignore_cols)
    others[parseNumber<size_t>(selector).value_or(SIZE_MAX)] = kNoUse;
  for (const std::string &selector : targetsAreInputs ? Names() : targets)
    others[parseNumber<size_t>(selector).value_or(SIZE_MAX)] = kTargetUse;
  std::string uses(inputs, kInputUse);
  if (targets.empty() && !targetsAreInputs && !dataset.autoencodes)
    uses.append(elementCount(dataset.target->shape), kTargetUse);
  for (const auto &[column, use] : others) {
    if (column > uses.size())
      return "";
    uses.insert(column, 1, use);
  }
  return uses;
}

Layout chooseLayout(Sheet &sheet, const schema::DatasetT &dataset, Widths widths,
                    Warnings &warnings) {
  const schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  const bool labelled = !dataset.label_col.empty();
  checkPossibleHeader(sheet, dataset);
  if (dataset.context > 0 && sheet.columns() == 1)
    sheet.refuseEmptyRows();
  requireNames(sheet, preprocessing.input_names);
  Picker picker(sheet, warnings);
  Layout layout;
  layout.ids = takeRole(picker, sheet, idNames(preprocessing), "id_cols", dataset.id_cols);
  // A forecast sees the past of what it predicts, so there the targets are inputs too.
  const bool targetsAreInputs = dataset.context > 0 && !labelled;
  Picker spare = picker;
  layout.targets = takeRole(targetsAreInputs ? spare : picker, sheet, preprocessing.target_names,
                            labelled ? "label_col" : "target_cols",
                            labelled ? Names{dataset.label_col} : dataset.target_cols);
  const std::optional<Columns> named = picker.takeNamed(preprocessing.input_names);
  dropIgnored(picker, sheet, dataset.ignore_cols, /*mustExist=*/dataset.inputs.empty());

  // Unless something names them, the targets are the last columns.
  const size_t trailing =
      layout.targets.empty() && !targetsAreInputs && !dataset.autoencodes ? widths.targets : 0;
  const size_t leading = named ? 0 : widths.inputs;
  picker.dropRowNumbers(leading + trailing);
  const size_t rest = picker.free.size() - std::min(picker.free.size(), trailing);
  const bool takesRest = widths.inputs == 0 && dataset.inputs.empty();
  const size_t width = takesRest ? std::max<size_t>(rest, layout.ids.empty()) : widths.inputs;
  if (trailing > 0 && picker.free.size() != (named ? 0 : width) + trailing)
    fail("{} has {} columns, but the model needs {}: {} for its inputs, then {} for its targets{}",
         sheet.name(), picker.free.size() + (named ? width : 0), width + trailing, width, trailing,
         picker.free.size() > (named ? 0 : width) + trailing
             ? "; set the others aside with `ignore_cols`"
         : trailing > 1 ? "; if one column holds class labels, name it with `label_col`"
                        : "");

  layout.inputs = named ? *named : picker.takeLeftmost(width);
  if (!named)
    requireNamesAt(sheet, layout.inputs, preprocessing.input_names);
  if (trailing > 0) {
    layout.targets = picker.takeLeftmost(trailing);
    requireNamesAt(sheet, layout.targets, preprocessing.target_names);
  } else if (layout.targets.empty() && targetsAreInputs) {
    layout.targets = layout.inputs;
  }
  // A library that records no columns was compiled to take the leftmost.
  if (!named &&
      (dataset.rows == 0 || !preprocessing.column_uses.empty() || recordsNames(preprocessing)))
    picker.refuseSpareNumbers(layout.inputs);
  picker.warnOfUnused(width);
  return layout;
}

Layout chooseTextLayout(const Sheet &sheet, const schema::DatasetT &dataset, Warnings &warnings) {
  const auto orElse = [](const std::string &given, const char *usual) {
    return Names{given.empty() ? usual : given};
  };
  const schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  checkPossibleHeader(sheet, dataset);
  Picker picker(sheet, warnings);
  Layout layout;
  layout.inputs = takeRole(picker, sheet, preprocessing.input_names, "text_col",
                           orElse(dataset.text_col, "text"));
  if (!dataset.target_cols.empty())
    layout.targets =
        takeRole(picker, sheet, preprocessing.target_names, "target_cols", dataset.target_cols);
  else if (!dataset.autoencodes)
    layout.targets = takeRole(picker, sheet, preprocessing.target_names, "label_col",
                              orElse(dataset.label_col, "label"));
  return layout;
}

Layout chooseInputs(Sheet &sheet, const schema::PreprocessingT &preprocessing, size_t width,
                    Warnings &warnings) {
  const size_t total = width + preprocessing.ids.size();
  Names names = preprocessing.input_names;
  std::ranges::copy(idNames(preprocessing), std::back_inserter(names));
  if (names.size() != total)
    names.clear();
  sheet.refuseEmptyRows();
  checkPossibleHeader(sheet, preprocessing, !names.empty(), askForHeader(names));
  if (const auto &row = sheet.possibleHeader(); row && names.empty() && preprocessing.ids.empty())
    warnings.push_back(fmt::format("{}:{}: this row is read as data, as the training table had no "
                                   "header",
                                   sheet.name(), row->line));
  requireNames(sheet, names);
  Picker picker(sheet, warnings);
  if (const auto named = picker.takeNamed(names)) {
    const auto firstId = named->begin() + std::ptrdiff_t(width);
    return {{named->begin(), firstId}, {firstId, named->end()}, {}};
  }

  picker.dropRowNumbers(total);
  const bool knowsPlaces =
      std::cmp_equal(std::ranges::count(preprocessing.column_uses, kInputUse), total);
  const bool hasSpare = picker.free.size() > total;
  if (hasSpare && !knowsPlaces && looksLikeIds(sheet, picker.free.front()))
    fail("the model takes {}, but {} has {}, and the first looks like an id; give it just the "
         "inputs",
         counted(static_cast<int64_t>(total), "input"), sheet.name(),
         counted(std::ssize(picker.free), "column"));
  Layout layout{hasSpare && knowsPlaces ? picker.takeAsInTraining(preprocessing.column_uses, names)
                                        : picker.takeLeftmost(total),
                {},
                {}};
  for (const auto &ids : preprocessing.ids) {
    if (ids->place >= std::ssize(layout.inputs))
      fail("the weights were trained with ids in input column {}, but the model takes only {}",
           ids->place + 1, total);
    layout.ids.push_back(layout.inputs[ids->place]);
  }
  for (size_t column : layout.ids)
    std::erase(layout.inputs, column);
  Columns all = layout.inputs;
  all.insert(all.end(), layout.ids.begin(), layout.ids.end());
  requireNamesAt(sheet, all, names);
  picker.warnOfUnused(total);
  return layout;
}

} // namespace voltaic::rt
