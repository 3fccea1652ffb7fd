#include "runtime/data/Columns.h"

#include "runtime/core/Error.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <numeric>
#include <set>
#include <unordered_map>

namespace voltaic::rt {
namespace {

using Names = std::vector<std::string>;

std::string listColumns(const Sheet &sheet, const Columns &columns) {
  constexpr size_t kMostShown = 8;
  Names shown;
  for (size_t index = 0; index < std::min(columns.size(), kMostShown); ++index)
    shown.push_back(sheet.describeColumn(columns[index]));
  return fmt::format("{}{}", fmt::join(shown, ", "), columns.size() > kMostShown ? ", ..." : "");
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

Names idNames(const schema::EncodingT &encoding) {
  Names names;
  for (const auto &ids : encoding.ids)
    if (!ids->column.empty())
      names.push_back(ids->column);
  return names;
}

/// Hands out a table's columns, each once.
class Picker {
public:
  Picker(const Sheet &sheet, Warnings &warnings)
      : free(allColumns(sheet)), sheet(sheet), warnings(warnings) {}

  /// The columns with those names, if each name finds one of its own.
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
      fail("the model takes {} inputs, but {} has only {} column{} for them", count, sheet.name(),
           free.size(), free.size() == 1 ? "" : "s");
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

  /// For columns that were taken by their place.
  void warnIfRenamed(const Columns &columns, const Names &names, std::string_view what) {
    if (!names.empty() && !sheet.header().empty() && namesOf(sheet, columns) != names)
      warnings.push_back(fmt::format("{}: the columns are not named as in the training table, so "
                                     "the {}: {}",
                                     sheet.name(), what, listColumns(sheet, columns)));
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

Columns takeRole(Picker &picker, const Names &recorded, std::string_view property,
                 const Names &selectors) {
  if (auto named = picker.takeNamed(recorded))
    return *named;
  Columns columns = picker.takeSelected(property, selectors);
  if (!selectors.empty())
    picker.warnIfRenamed(columns, recorded, fmt::format("property `{}` picks", property));
  return columns;
}

/// A later file need not have the columns that are ignored anyway.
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

Layout chooseLayout(const Sheet &sheet, const schema::DatasetT &dataset, Widths widths,
                    Warnings &warnings) {
  const schema::EncodingT &encoding = *dataset.encoding;
  const bool labelled = !dataset.label_col.empty();
  Picker picker(sheet, warnings);
  Layout layout;
  layout.ids = takeRole(picker, idNames(encoding), "id_cols", dataset.id_cols);
  // A forecast sees the past of what it predicts, so there the targets are inputs too.
  const bool targetsAreInputs = dataset.context > 0 && !labelled;
  Picker spare = picker;
  layout.targets = takeRole(targetsAreInputs ? spare : picker, encoding.target_names,
                            labelled ? "label_col" : "target_cols",
                            labelled ? Names{dataset.label_col} : dataset.target_cols);
  const std::optional<Columns> named = picker.takeNamed(encoding.input_names);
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
    picker.warnIfRenamed(layout.inputs, encoding.input_names, "inputs are the leftmost");
  if (trailing > 0) {
    layout.targets = picker.takeLeftmost(trailing);
    if (named)
      picker.warnIfRenamed(layout.targets, encoding.target_names, "targets are those left over");
  } else if (layout.targets.empty() && targetsAreInputs) {
    layout.targets = layout.inputs;
  }
  picker.warnOfUnused(width);
  return layout;
}

Layout chooseTextLayout(const Sheet &sheet, const schema::DatasetT &dataset, Warnings &warnings) {
  const auto orElse = [](const std::string &given, const char *usual) {
    return Names{given.empty() ? usual : given};
  };
  const schema::EncodingT &encoding = *dataset.encoding;
  Picker picker(sheet, warnings);
  Layout layout;
  layout.inputs =
      takeRole(picker, encoding.input_names, "text_col", orElse(dataset.text_col, "text"));
  if (!dataset.target_cols.empty())
    layout.targets = takeRole(picker, encoding.target_names, "target_cols", dataset.target_cols);
  else if (!dataset.autoencodes)
    layout.targets =
        takeRole(picker, encoding.target_names, "label_col", orElse(dataset.label_col, "label"));
  return layout;
}

Layout chooseInputs(const Sheet &sheet, const schema::EncodingT &encoding, size_t width,
                    Warnings &warnings) {
  const size_t total = width + encoding.ids.size();
  Names names = encoding.input_names;
  std::ranges::copy(idNames(encoding), std::back_inserter(names));
  if (names.size() != total)
    names.clear();
  Picker picker(sheet, warnings);
  if (const auto named = picker.takeNamed(names)) {
    const auto firstId = named->begin() + std::ptrdiff_t(width);
    return {{named->begin(), firstId}, {firstId, named->end()}, {}};
  }

  picker.dropRowNumbers(total);
  Layout layout{picker.takeLeftmost(total), {}, {}};
  for (const auto &ids : encoding.ids) {
    if (ids->place >= std::ssize(layout.inputs))
      fail("the weights were trained with ids in input column {}, but the model takes only {}",
           ids->place + 1, total);
    layout.ids.push_back(layout.inputs[ids->place]);
  }
  for (size_t column : layout.ids)
    std::erase(layout.inputs, column);
  Columns all = layout.inputs;
  all.insert(all.end(), layout.ids.begin(), layout.ids.end());
  picker.warnIfRenamed(all, names, "inputs are the leftmost");
  picker.warnOfUnused(total);
  return layout;
}

} // namespace voltaic::rt
