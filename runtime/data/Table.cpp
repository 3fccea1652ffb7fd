#include "runtime/data/Table.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Standardize.h"
#include "runtime/exec/Artifact.h"
#include "runtime/formats/TextFile.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <set>

namespace voltaic::rt {
namespace {

using Names = std::vector<std::string>;
using schema::DType;

/// The most classes that labels may imply when nothing says how many there are.
constexpr int64_t kMaxClasses = 1 << 20;

bool isDigits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Whole numbers come first, by size; then words, by code point.
struct SortedOrder {
  bool operator()(std::string_view left, std::string_view right) const {
    const auto key = [](std::string_view text) {
      return std::pair(isDigits(text) ? text.size() : SIZE_MAX, text);
    };
    return key(left) < key(right);
  }
};

/// pandas writes the id 7 as `7.0` once its column has had a gap.
std::string_view canonical(std::string_view value) {
  const size_t mark = value.find_first_of(".,");
  const bool isWhole = mark != std::string_view::npos && isDigits(value.substr(0, mark)) &&
                       value.substr(mark + 1) == "0";
  return isWhole ? value.substr(0, mark) : value;
}

/// Returns the index of `value` in `values`, or their size if it is not among them.
int32_t placeIn(const Names &values, std::string_view value) {
  value = canonical(value);
  const auto found = std::ranges::lower_bound(values, value, SortedOrder());
  return static_cast<int32_t>((found != values.end() && *found == value ? found : values.end()) -
                              values.begin());
}

Names distinctValues(Sheet &sheet, size_t column) {
  std::set<std::string, SortedOrder> values;
  sheet.forEachRow([&](const Record &row) { values.emplace(canonical(sheet.word(row, column))); });
  return {values.begin(), values.end()};
}

void warnOfDoubtfulNames(const Sheet &sheet, size_t column, const Names &values,
                         Warnings &warnings) {
  // These may mark a missing value, but may also be meant, as `NA` is for North America.
  static const std::set<std::string_view> kMaybeMissing{"NA", "N/A", "n/a", "null", "NULL", "?"};
  std::map<std::string, std::string> bySpelling;
  for (const std::string &value : values) {
    if (kMaybeMissing.contains(value))
      warnings.push_back(
          fmt::format("{}: column {} has {}, which counts as a name and not as a missing value",
                      sheet.name(), sheet.describeColumn(column), excerpt(value)));
    if (const auto [other, isNew] =
            bySpelling.emplace(folded(std::string(trim(value, "."))), value);
        !isNew) {
      warnings.push_back(fmt::format("{}: column {} has both {} and {}, which count as different",
                                     sheet.name(), sheet.describeColumn(column),
                                     excerpt(other->second), excerpt(value)));
      return;
    }
  }
}

/// Returns the labels if they are words, and nothing if they are numbers.
Names findLabelWords(Sheet &sheet, size_t column, Warnings &warnings) {
  Names values = distinctValues(sheet, column);
  const auto word = std::ranges::find_if(values, isWord);
  if (word == values.end())
    return {};
  const auto number =
      std::ranges::find_if(values, [](const auto &value) { return parseCell(value).has_value(); });
  if (number != values.end())
    warnings.push_back(fmt::format("{}: column {} has both {} and {}, so all its labels are read "
                                   "as words",
                                   sheet.name(), sheet.describeColumn(column), excerpt(*number),
                                   excerpt(*word)));
  warnOfDoubtfulNames(sheet, column, values, warnings);
  return values;
}

int32_t readLabel(Sheet &sheet, const Record &row, size_t column, const Names &words,
                  int64_t classes) {
  const std::string &cell = row.cells[column];
  if (!words.empty()) {
    const int32_t label = placeIn(words, sheet.word(row, column));
    if (label == std::ssize(words))
      sheet.failAt(row, column,
                   fmt::format("the label {} is not in the training table, so the model has no "
                               "output for it. Correct it, or give the model a new head: make it a "
                               "member of another model, whose `forward` returns `head(old(x))` "
                               "with a new `head = linear(...)`, and train that one",
                               excerpt(cell)));
    return label;
  }
  const double label = sheet.number(row, column);
  if (label < 0 || label >= static_cast<double>(classes) || label != static_cast<int32_t>(label))
    sheet.failAt(
        row, column,
        fmt::format("the label is {}, but must be a whole number from 0 to {}", cell, classes - 1));
  return static_cast<int32_t>(label);
}

/// With `classes`, the target column holds labels.
Rows readRows(Sheet &sheet, const Layout &layout, const schema::PreprocessingT &preprocessing,
              std::optional<int64_t> classes, Warnings &warnings, bool keepsDigits = false) {
  std::vector<float> inputs, targets;
  std::vector<double> unrounded;
  std::vector<int32_t> labels;
  std::vector<std::vector<int32_t>> ids(layout.ids.size());
  Rows rows{sheet.name(), {}};
  int64_t unseen = 0;
  std::string firstUnseen;
  sheet.forEachRow([&](const Record &row) {
    for (size_t column : layout.inputs) {
      const double number = sheet.number(row, column);
      inputs.push_back(static_cast<float>(number));
      if (keepsDigits)
        unrounded.push_back(number);
    }
    for (size_t index = 0; index < ids.size(); ++index) {
      const Names &known = preprocessing.ids.at(index)->values;
      const std::string &id = sheet.word(row, layout.ids[index]);
      if (ids[index].emplace_back(placeIn(known, id)) == std::ssize(known) && unseen++ == 0)
        firstUnseen = fmt::format("{}:{}: the id {}", sheet.name(), row.line, excerpt(id));
    }
    for (size_t column : layout.targets) {
      if (classes)
        labels.push_back(readLabel(sheet, row, column, preprocessing.labels, *classes));
      else
        targets.push_back(static_cast<float>(sheet.number(row, column)));
    }
    rows.lines.push_back(row.line);
  });
  const int64_t count = std::ssize(rows.lines);
  if (count == 0)
    fail("{} has no rows of data", sheet.name());
  if (unseen > 0)
    warnings.push_back(fmt::format(
        "{} is not in the training table, and gets the number for unseen ones ({} in all)",
        firstUnseen, unseen));
  if (!layout.inputs.empty()) {
    Array numbers{{count, std::ssize(layout.inputs)}, std::move(inputs)};
    if (keepsDigits)
      keepUnrounded(numbers, std::move(unrounded));
    rows.inputs.emplace_back(std::move(numbers));
  }
  for (std::vector<int32_t> &column : ids)
    rows.inputs.emplace_back(Array{{count}, std::move(column)});
  if (!layout.targets.empty())
    rows.target = Feed(classes ? Array{{count}, std::move(labels)}
                               : Array{{count, std::ssize(layout.targets)}, std::move(targets)});
  return rows;
}

Names recordedNames(const schema::PreprocessingT &preprocessing) {
  Names names = preprocessing.input_names;
  names.insert(names.end(), preprocessing.target_names.begin(), preprocessing.target_names.end());
  for (const auto &ids : preprocessing.ids)
    names.push_back(ids->column);
  return names;
}

/// Returns the names to look for in the header, if the table may consist only of words.
Names expectedNames(const schema::DatasetT &dataset) {
  Names names = recordedNames(*dataset.preprocessing);
  for (const Names *selectors : {&dataset.id_cols, &dataset.target_cols, &dataset.ignore_cols})
    names.insert(names.end(), selectors->begin(), selectors->end());
  if (!dataset.label_col.empty())
    names.push_back(dataset.label_col);
  return names;
}

/// Ragged rows have labels unless they give `target_cols`, even without a `label_col`.
bool hasLabels(const schema::DatasetT &dataset) {
  return dataset.kind == schema::DatasetKind::Ragged ? dataset.target_cols.empty()
                                                     : !dataset.label_col.empty();
}

std::optional<int64_t> classesOf(const schema::DatasetT &dataset) {
  if (!hasLabels(dataset))
    return std::nullopt;
  return dataset.num_classes > 0 ? dataset.num_classes : kMaxClasses;
}

Rows readTable(const std::string &file, const schema::DatasetT &dataset, Warnings &warnings) {
  Sheet sheet(file, expectedNames(dataset), warnings);
  const schema::FieldT &first = *dataset.inputs.front();
  const size_t inputs = first.type == DType::F32
                            ? elementCount(first.shape) / std::max<int64_t>(dataset.context, 1)
                            : 0;
  const size_t targets = dataset.target->shape.empty() ? 1 : dataset.target->shape.back();
  return readRows(sheet, chooseLayout(sheet, dataset, {inputs, targets}, warnings),
                  *dataset.preprocessing, classesOf(dataset), warnings,
                  /*keepsDigits=*/dataset.standardize);
}

/// Lets the columns be found by the names that the model's weights know them by.
void expectColumns(const Sheet &sheet, const schema::PreprocessingT &saved,
                   schema::DatasetT &dataset) {
  if (sheet.header().empty())
    return;
  const auto isAbsent = [&](const std::string &name) {
    return !name.empty() && !sheet.findColumn(name);
  };
  if (const auto absent = std::ranges::find_if(saved.input_names, isAbsent);
      absent != saved.input_names.end())
    fail("{} has no column {}, which the model's weights were trained on; add it, or give it that "
         "name",
         sheet.name(), excerpt(*absent));
  dataset.preprocessing->input_names = saved.input_names;
  if (dataset.label_col.empty() && dataset.target_cols.empty() && !dataset.autoencodes &&
      std::ranges::none_of(saved.target_names, isAbsent))
    dataset.preprocessing->target_names = saved.target_names;
}

void recordColumns(Sheet &sheet, const Layout &layout, schema::DatasetT &dataset,
                   Warnings &warnings) {
  schema::PreprocessingT &preprocessing = *dataset.preprocessing;
  preprocessing.input_names = namesOf(sheet, layout.inputs);
  preprocessing.target_names = namesOf(sheet, layout.targets);
  preprocessing.column_uses = usesOf(sheet, layout);
  preprocessing.window = dataset.context;
  for (const size_t column : layout.ids) {
    auto &ids = *preprocessing.ids.emplace_back(std::make_unique<schema::VocabularyT>());
    ids.column = sheet.header().empty() ? "" : sheet.header()[column];
    const auto isBefore = [&](size_t other) { return other < column; };
    ids.place = std::ranges::count_if(layout.inputs, isBefore) +
                std::ranges::count_if(layout.ids, isBefore);
    ids.values = distinctValues(sheet, column);
    warnOfDoubtfulNames(sheet, column, ids.values, warnings);
  }
}

/// Describes the labels and points at the rarest, since one too many is most likely a typo.
std::string countLabels(Sheet &sheet, size_t column, const Names &words) {
  std::vector<int64_t> uses(words.size()), lines(words.size());
  sheet.forEachRow([&](const Record &row) {
    const int32_t label = placeIn(words, row.cells[column]);
    if (uses[label]++ == 0)
      lines[label] = row.line;
  });
  const size_t rarest = std::ranges::min_element(uses) - uses.begin();
  return fmt::format("column {} of {} has {} different labels; the rarest is {} on line {}",
                     sheet.describeColumn(column), sheet.name(), words.size(),
                     excerpt(words[rarest]), lines[rarest]);
}

void describeLabels(Sheet &sheet, size_t column, schema::DatasetT &dataset,
                    const DatasetHints &hints, Warnings &warnings) {
  dataset.target_kind = schema::TargetKind::Labels;
  if (hints.saved && !hints.saved->labels.empty()) {
    dataset.preprocessing->labels = hints.saved->labels;
    dataset.num_classes =
        std::max({dataset.num_classes, std::ssize(hints.saved->labels), int64_t{2}});
    return;
  }
  const Names &labels = dataset.preprocessing->labels = findLabelWords(sheet, column, warnings);
  const int64_t words = std::ssize(labels);
  if (dataset.num_classes != 0 && dataset.num_classes < words)
    fail("`num_classes` is {}, but {}", dataset.num_classes, countLabels(sheet, column, labels));
  if (hints.outputWidth > 0 && std::max<int64_t>(hints.outputWidth, 2) < words)
    warnings.push_back(fmt::format("the model's last width is {}, but {}", hints.outputWidth,
                                   countLabels(sheet, column, labels)));
  // A single output does not count the classes: it is the logit of the second of two.
  if (dataset.num_classes == 0 && (words > 0 || hints.outputWidth > 1))
    dataset.num_classes = words > 0 ? std::max<int64_t>(words, 2) : hints.outputWidth;
}

void countClasses(const Feed &target, const Sheet &sheet, schema::DatasetT &dataset) {
  if (hasLabels(dataset) && dataset.num_classes == 0)
    dataset.num_classes = std::max<int64_t>(checkLabels(*target.array, 0, false, sheet.name()), 2);
}

void describeFields(const Layout &layout, schema::DatasetT &dataset) {
  const auto field = [](DType type, int64_t window, std::vector<int64_t> shape) {
    if (window > 0)
      shape.insert(shape.begin(), window);
    return schema::makeField(type, std::move(shape));
  };
  if (!layout.inputs.empty())
    schema::addInput(dataset, field(DType::F32, dataset.context,
                                    dataset.shape.empty() ? std::vector{std::ssize(layout.inputs)}
                                                          : dataset.shape));
  for (size_t index = 0; index < layout.ids.size(); ++index)
    schema::addInput(dataset, field(DType::I32, dataset.context, {}));
  const int64_t ahead = dataset.horizon > 0 ? dataset.horizon : dataset.context;
  dataset.target = std::make_unique<schema::FieldT>(
      hasLabels(dataset) ? field(DType::I32, ahead, {})
                         : field(DType::F32, ahead, {std::ssize(layout.targets)}));
}

} // namespace

int32_t numberOfId(const schema::VocabularyT &ids, const std::string &value) {
  return placeIn(ids.values, withPlainSpaces(composed(value)));
}

void describeTable(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings) {
  const bool labelled = !dataset.label_col.empty();
  if (!labelled && dataset.num_classes != 0)
    fail("dataset `{}` has `num_classes` but no `label_col` to say which column holds the labels",
         dataset.name);
  Sheet sheet(dataset.source, expectedNames(dataset), warnings);
  if (hints.saved)
    expectColumns(sheet, *hints.saved, dataset);
  int64_t width = !dataset.shape.empty() ? elementCount(dataset.shape)
                  : dataset.context > 0  ? 0
                                         : hints.inputWidth;
  if (width == 0)
    width = std::ssize(dataset.preprocessing->input_names);
  const Layout layout =
      chooseLayout(sheet, dataset,
                   {static_cast<size_t>(width), std::max<size_t>(hints.outputWidth, 1)}, warnings);
  if (layout.targets.empty() && !dataset.autoencodes)
    fail("{} has no column of numbers to predict; name one with `label_col`", sheet.name());
  recordColumns(sheet, layout, dataset, warnings);
  if (labelled)
    describeLabels(sheet, layout.targets.front(), dataset, hints, warnings);
  if (hints.saved)
    adoptVocabularies(dataset, *hints.saved);

  const Rows rows = readRows(sheet, layout, *dataset.preprocessing, classesOf(dataset), warnings);
  dataset.rows = rows.count();
  countClasses(rows.target, sheet, dataset);
  describeFields(layout, dataset);
  if (!dataset.test_source.empty())
    dataset.test_rows = readTable(dataset.test_source, dataset, warnings).count();
}

Sources readTables(const schema::DatasetT &dataset, Warnings &warnings) {
  return {readTable(dataset.source, dataset, warnings),
          dataset.test_source.empty() ? Rows() : readTable(dataset.test_source, dataset, warnings)};
}

void describeTargets(Sheet &sheet, const Columns &targets, schema::DatasetT &dataset,
                     const DatasetHints &hints, Warnings &warnings) {
  dataset.preprocessing->target_names = namesOf(sheet, targets);
  if (hasLabels(dataset))
    describeLabels(sheet, targets.front(), dataset, hints, warnings);
  countClasses(readTargets(sheet, targets, dataset, warnings), sheet, dataset);
  describeFields({{}, {}, targets}, dataset);
}

Feed readTargets(Sheet &sheet, const Columns &targets, const schema::DatasetT &dataset,
                 Warnings &warnings) {
  return readRows(sheet, {{}, {}, targets}, *dataset.preprocessing, classesOf(dataset), warnings)
      .target;
}

Rows readTableInputs(const std::filesystem::path &file, const schema::PreprocessingT &preprocessing,
                     int64_t width, Warnings &warnings) {
  Sheet sheet(file, recordedNames(preprocessing), warnings);
  return readRows(sheet, chooseInputs(sheet, preprocessing, width, warnings), preprocessing,
                  std::nullopt, warnings, /*keepsDigits=*/true);
}

} // namespace voltaic::rt
