// Tells a sheet's titles, its header and its first row of data apart.
#include "runtime/data/Sheet.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <span>

namespace voltaic::rt {
namespace {

/// Whether a cell begins like `12%`, `$5` or `3 kg`, and so is more likely a value than a name.
bool startsAsNumber(std::string_view cell) {
  cell = trim(cell, "+-$.");
  return !cell.empty() && std::isdigit(static_cast<unsigned char>(cell[0])) != 0;
}

/// What most rows of data look like.
struct RowPattern {
  size_t width = 0;
  std::vector<bool> numeric;

  explicit RowPattern(const std::vector<Record> &sample) {
    std::map<size_t, size_t> widths;
    size_t rows = 0;
    for (const Record &record : sample) {
      if (countNumbers(record) == 0)
        continue;
      ++rows;
      if (++widths[record.width()] >= widths[width])
        width = record.width();
    }
    for (size_t column = 0; column < width; ++column) {
      const size_t numbers = std::ranges::count_if(sample, [&](const Record &record) {
        return column < record.cells.size() && isNumber(record.cells[column]);
      });
      numeric.push_back(2 * numbers >= rows);
    }
  }

  bool matches(const Record &record) const {
    for (size_t column = 0; column < std::min(width, record.cells.size()); ++column)
      if (numeric[column] && isWord(record.cells[column]))
        return false;
    return countNumbers(record) != 0;
  }

  /// Whether a row, such as `ann,NA,NA`, has the usual words but none of the usual numbers.
  bool lacksOnlyNumbers(const Record &record) const {
    for (size_t column = 0; column < std::min(width, record.cells.size()); ++column)
      if (numeric[column] && isWord(record.cells[column]))
        return false;
    // The header of pandas has no name above the row numbers.
    return record.cells.size() >= width &&
           std::ranges::count(numeric, true) > (record.cells[0].empty() ? 1 : 0);
  }
};

/// Whether the cells from `first` on count 0, 1, 2, ..., as pandas names unnamed columns.
bool countsColumns(const Record &record, size_t first) {
  for (size_t column = first; column < record.width(); ++column)
    if (record.cells[column] != std::to_string(column - first))
      return false;
  return record.width() > first;
}

/// Numbers that rise in equal steps, as those which name columns do.
struct Series {
  double first = 0, step = 0;
  size_t length = 0;

  bool isYears() const { return step == 1 && first >= 1900 && first <= 2100; }
};

/// Returns a series of length 0 unless all the record's numbers rise in equal steps.
Series seriesIn(const Record &record) {
  Series series;
  for (const std::string &cell : record.cells) {
    const auto number = parseCell(cell);
    if (!number)
      continue;
    if (series.length == 0)
      series.first = *number;
    else if (series.length == 1)
      series.step = *number - series.first;
    if (*number != series.first + series.step * static_cast<double>(series.length++))
      return {};
  }
  return series.step > 0 ? series : Series();
}

/// Whether a cell is as short and plain as the name of a column.
bool mayBeName(const std::string &cell) {
  constexpr std::ptrdiff_t kMaxSpaces = 2;
  return !isNumber(cell) && std::ranges::count(cell, ' ') <= kMaxSpaces &&
         cell.find_first_of("!?,\n") == std::string::npos && !cell.ends_with('.');
}

} // namespace

/// Whether a row of numbers is a header that the training table had, such as `2019,2020`. The index
/// of a column is among the expected names too, and proves nothing.
bool Sheet::spellsExpectedNames(const Record &record) const {
  const auto cells = std::span(record.cells).first(record.width());
  const auto isIndex = [&](const std::string &cell) {
    return parseNumber<size_t>(cell).value_or(columnCount) < columnCount;
  };
  const auto isExpected = [&](const std::string &cell) { return expectedNames.contains(cell); };
  return std::ranges::all_of(cells, isExpected) && !std::ranges::all_of(cells, isIndex);
}

const Record *Sheet::findHeader(std::vector<std::string> &warnings) {
  const RowPattern pattern(sample);
  if (pattern.width == 0)
    fail("{} has no rows of numbers separated by commas, semicolons or tabs", fileName);
  columnCount = pattern.width;
  if (const Record &first = sample.front();
      first.cells[0].empty() && countsColumns(first, 1) &&
      (first.width() > 2 || sample.back().cells[0] == std::to_string(sample.size() - 2))) {
    firstDataLine = first.line + 1;
    return &first;
  }

  // Above the data, a record as wide as the data can be the header, and a narrower one is a title.
  const Record *header = nullptr;
  const Record *title = nullptr;
  for (const Record &record : sample) {
    const bool hasNumbers = countNumbers(record) != 0;
    const bool wide = record.width() >= pattern.width;
    const bool isNamed =
        !header && wide && (hasExpectedName(record) || spellsExpectedNames(record));
    // A faulty row of data must be reported, not passed over as a title or a header.
    const bool faultyData = std::ranges::none_of(record.cells, isWord) ||
                            (hasNumbers && std::ranges::any_of(record.cells, isFailedValue)) ||
                            (header && std::ranges::any_of(record.cells, startsAsNumber)) ||
                            (hasNumbers && !wide && !isWord(record.cells[0])) ||
                            (wide && pattern.lacksOnlyNumbers(record));
    if (!isNamed && (pattern.matches(record) || faultyData ||
                     (header && (!wide || hasExpectedName(*header))))) {
      if (header)
        break;
      // The title may really be a row that lost cells, or a header that lacks one name.
      if (title && title->line + 1 == record.line &&
          (countNumbers(*title) != 0 || pattern.lacksOnlyNumbers(*title) ||
           (title->width() > 1 && title->width() + 1 == pattern.width)))
        failAtTitle(*title);
      checkFirstRow(record);
      break;
    }
    if (header)
      warnings.push_back(
          fmt::format("{}:{}: this row is skipped, and line {} is read as the header", fileName,
                      header->line, record.line));
    (wide ? header : title) = &record;
    firstDataLine = record.line + 1;
  }
  if (header)
    checkHeader(*header, warnings);
  return header;
}

/// A header with numbers in it may be the first row of data, with a slip in one cell.
void Sheet::checkHeader(const Record &header, std::vector<std::string> &warnings) const {
  if (hasExpectedName(header) || spellsExpectedNames(header) ||
      (countNumbers(header) == 0 && !std::ranges::all_of(header.cells, startsAsNumber)))
    return;
  const Series series = seriesIn(header);
  if (series.length < 3 && !series.isYears() && !(series.first == 0 && series.step == 1))
    fail("{}:{}: this row mixes words and numbers, so it may be the header or a faulty row of "
         "data; correct it, or if it is the header, begin each name with a letter",
         fileName, header.line);
  warnings.push_back(fmt::format("{}:{}: this row mixes words and numbers, and is read as the "
                                 "header",
                                 fileName, header.line));
}

/// The first row of a table with no header in words may be a header in numbers.
void Sheet::checkFirstRow(const Record &first) const {
  if (&first == &sample.back())
    return;
  const auto hasFraction = [](const Record &row) {
    return row.cells[0].find_first_of(".,") != std::string::npos;
  };
  // A lone 0 is common as data, so it counts as a header only with a second sign of one.
  const bool isPandas =
      countsColumns(first, 0) &&
      (columnCount > 1 || std::all_of(&first + 1, &sample.back() + 1, hasFraction));
  if (isPandas || seriesIn(first).isYears())
    fail("{}:{}: this row may be data, or a header that counts {}; if it is data, put a line of "
         "names above it, and otherwise replace it with names or remove it",
         fileName, first.line, isPandas ? "the columns as pandas does" : "years");
}

const Record *Sheet::findHeaderAmongWords() {
  columnCount = sample[sample.size() / 2].width();
  const Record *title = nullptr;
  const Record *narrowHeader = nullptr;
  for (const Record &record : sample) {
    const bool isHeader = hasExpectedName(record);
    if (record.width() < columnCount) {
      (isHeader ? narrowHeader : title) = &record;
      firstDataLine = record.line + 1;
      continue;
    }
    // The rows below such a header are too wide, as when texts with commas are not quoted.
    if (const Record *header = isHeader ? &record : narrowHeader) {
      firstDataLine = header->line + 1;
      return header;
    }
    if (title && title->line + 1 == record.line)
      failAtTitle(*title);
    if (&record != &sample.back() && hasExpectedName(*(&record + 1)))
      fail("{}:{}: this row may be data, or a title above the header on line {}; remove it, or put "
           "the header first",
           fileName, record.line, (&record + 1)->line);
    if (std::ranges::all_of(record.cells, mayBeName) && !recurs(record))
      doubtfulFirstRow = record;
    break;
  }
  return nullptr;
}

/// Whether a cell of the first row appears again in its column, as a label would.
bool Sheet::recurs(const Record &first) const {
  bool found = false;
  splitRecords(text, dialect, [&](const Record &row) {
    for (size_t column = 0; column < std::min(first.width(), row.width()); ++column)
      found |= row.line > first.line && row.cells[column] == first.cells[column];
    return !found;
  });
  return found;
}

void Sheet::failAtTitle(const Record &title) const {
  fail("{}:{}: this row has {}, but the others have {}; fill it in, or if it is a title, remove it "
       "or leave a blank line below it",
       fileName, title.line, counted(static_cast<int64_t>(title.width()), "cell"), columnCount);
}

} // namespace voltaic::rt
