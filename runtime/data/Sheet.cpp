#include "runtime/data/Sheet.h"

#include "runtime/formats/TextFile.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <cmath>
#include <span>

namespace voltaic::rt {
namespace {

/// The layout is judged from this many records.
constexpr size_t kSampleSize = 100;

std::vector<Record> firstRecords(std::string_view text, Dialect dialect) {
  std::vector<Record> sample;
  splitRecords(text, dialect, [&](const Record &record) {
    if (record.width() != 0)
      sample.push_back(record);
    return sample.size() < kSampleSize;
  });
  return sample;
}

/// The right separator is the one that uncovers the most numbers or, where there are none, cuts
/// the most rows. The comma loses a tie, because `1,5;2,5` has two numbers either way.
std::pair<Dialect, std::vector<Record>> sampleRecords(std::string_view text) {
  std::pair<Dialect, std::vector<Record>> best;
  std::pair<size_t, size_t> bestScore;
  for (char separator : {',', '|', ';', '\t'}) {
    std::vector<Record> sample = firstRecords(text, {separator});
    size_t numbers = 0;
    size_t separated = 0;
    for (const Record &record : sample) {
      numbers += countNumbers(record);
      separated += record.cells.size() > 1 ? 1 : 0;
    }
    const std::pair score(numbers, numbers == 0 ? separated : 0);
    if (separator == ',' || (separated != 0 && score >= bestScore)) {
      best = {Dialect{separator}, std::move(sample)};
      bestScore = score;
    }
  }
  return best;
}

/// Whether a cell such as `1,234` or `1.234` could mean 1234, as it does in some countries.
bool mayGroupThousands(std::string_view cell, char mark) {
  cell = trim(cell, "+-");
  const size_t place = cell.find(mark);
  return place >= 1 && place <= 3 && cell[0] != '0' && cell.size() == place + 4 &&
         cell.find_first_of("eE") == std::string_view::npos;
}

bool hasGroupedDigits(std::string cell) {
  std::erase_if(cell, [](char mark) { return mark == ',' || mark == '.' || mark == ' '; });
  return parseNumber<int64_t>(cell).has_value();
}

bool looksLikeRows(const std::string &cell) {
  return cell.find('\t') != std::string::npos && cell.find_first_of("\r\n") != std::string::npos;
}

std::string_view remedyForNumber(const std::string &cell) {
  if (hasGroupedDigits(cell))
    return "; if it is one, save it with no thousands separators";
  return std::ranges::count(cell, ' ') > 1 ? "; a column of texts needs `text_col`" : "";
}

std::string foldedName(std::string_view name) { return folded(withPlainSpaces(std::string(name))); }

} // namespace

bool isWord(const std::string &cell) {
  for (std::string_view missing : {"", "?", "-", "NA", "N/A", "#N/A", "null", "none"})
    if (equalsIgnoringCase(cell, missing))
      return false;
  return !isNumber(cell);
}

Sheet::Sheet(const std::filesystem::path &file, const std::vector<std::string> &expectedNames,
             std::vector<std::string> &warnings, Content content)
    : fileName(file.string()), text(withPlainSpaces(readTextFile(file))) {
  for (const std::string &name : expectedNames)
    this->expectedNames.insert(foldedName(name));
  std::tie(dialect, sample) = content == Content::Text ? sampleText() : sampleRecords(text);
  if (content == Content::Text && sample.empty())
    fail("{} has no rows of data", fileName);
  // A few numbers, as in a title or among names, do not make a table of numbers.
  const size_t withNumbers = std::ranges::count_if(sample, countNumbers);
  const bool hasFewNumbers =
      withNumbers == 0 || (sample.size() > 8 && 4 * withNumbers < sample.size());
  const auto isExpected = [&](const Record &record) { return hasExpectedName(record); };
  const bool isWords =
      !sample.empty() &&
      (content == Content::Text ? hasFewNumbers || std::ranges::any_of(sample, isExpected)
                                : hasFewNumbers && !expectedNames.empty());
  if (const Record *header = isWords ? findHeaderAmongWords() : findHeader(warnings)) {
    columnCount = header->width();
    names.assign(header->cells.begin(), header->cells.begin() + std::ptrdiff_t(columnCount));
  }
  std::erase_if(sample, [&](const Record &record) { return record.line < firstDataLine; });
  if (names.empty())
    return;
  // NumPy writes its header as a comment.
  if (names[0].starts_with("# "))
    names[0].erase(0, 2);
  for (size_t column = 0; column < columnCount; ++column)
    columnsByName.emplace(foldedName(names[column]), column);
}

Sheet::Sheet(std::string origin, std::vector<std::string> header, std::vector<std::string> cells,
             std::vector<int64_t> lines)
    : fileName(std::move(origin)), givenCells(std::move(cells)), givenLines(std::move(lines)),
      columnCount(header.size()), names(std::move(header)) {}

/// For free text, the right separator reveals the header or else gives the most rows the same
/// width. If every separator gives one column, the comma is taken.
std::pair<Dialect, std::vector<Record>> Sheet::sampleText() const {
  std::pair<Dialect, std::vector<Record>> best;
  std::pair<bool, int64_t> bestScore;
  for (const char separator : {',', '\t', ';', '|'}) {
    // Texts between tabs are often written with no quoting at all.
    const Dialect candidate{separator, separator != '\t' || hasProperQuotes(text, separator)};
    std::vector<Record> records = firstRecords(text, candidate);
    if (records.empty())
      continue;
    const auto header = std::ranges::find_if(
        records, [&](const Record &record) { return hasExpectedName(record); });
    const size_t width = (header != records.end() ? *header : records[records.size() / 2]).width();
    const std::pair score(header != records.end(),
                          width > 1 ? std::ranges::count(records, width, &Record::width) : 0);
    if (best.second.empty() || score > bestScore || (score == bestScore && score.second > 0)) {
      best = {candidate, std::move(records)};
      bestScore = score;
    }
  }
  return best;
}

bool Sheet::hasExpectedName(const Record &record) const {
  return std::ranges::any_of(record.cells, [&](const std::string &cell) {
    return isWord(cell) && expectedNames.contains(foldedName(cell));
  });
}

std::optional<size_t> Sheet::findColumn(std::string_view columnName) const {
  const auto [first, last] = columnsByName.equal_range(foldedName(columnName));
  if (first == last)
    return std::nullopt;
  for (auto match = first; match != last; ++match)
    if (names[match->second] == columnName)
      return match->second;
  if (const auto second = std::next(first); second != last)
    fail("{}: {} could be column {} or column {}; spell it as the header does, or give the index",
         fileName, excerpt(columnName), describeColumn(first->second),
         describeColumn(second->second));
  return first->second;
}

std::string Sheet::describeColumn(size_t column) const {
  return names.empty() || names[column].empty() ? std::to_string(column) : excerpt(names[column]);
}

bool Sheet::holdsNumbers(size_t column) const {
  size_t numbers = 0;
  size_t words = 0;
  for (const Record &row : sample) {
    if (column >= row.cells.size())
      continue;
    numbers += isNumber(row.cells[column]) ? 1 : 0;
    words += isWord(row.cells[column]) ? 1 : 0;
  }
  return numbers > words;
}

bool Sheet::countsRows(size_t column) const {
  const auto numberIn = [&](const Record &row) {
    return column < row.cells.size() ? parseNumber<uint64_t>(row.cells[column]) : std::nullopt;
  };
  const auto breaks = [&](const Record &row, const Record &next) {
    const auto number = numberIn(row);
    return !number || numberIn(next) != *number + 1;
  };
  return sample.size() > 2 && std::ranges::adjacent_find(sample, breaks) == sample.end();
}

void Sheet::checkRow(const Record &row) const {
  if (dialect.separator == '\t' && std::ranges::any_of(row.cells, looksLikeRows))
    fail("{}:{}: a quote here encloses tabs and line breaks, which may be rows of their own; save "
         "the file as CSV or as JSON Lines",
         fileName, row.line);
  if (row.cells.size() < columnCount || row.width() > columnCount)
    fail("{}:{}: this row has {}, but {} {}", fileName, row.line,
         counted(static_cast<int64_t>(row.width()), "cell"),
         names.empty() ? "the others have" : "the header has", columnCount);
  if (names.size() > 1 && std::equal(names.begin(), names.end(), row.cells.begin()) &&
      std::ranges::any_of(names, isWord))
    fail("{}:{}: this row repeats the header; remove it", fileName, row.line);
}

void Sheet::forEachRow(const std::function<void(const Record &)> &take) {
  Record given;
  for (size_t row = 0; row < givenLines.size(); ++row) {
    const auto cells = std::span(givenCells).subspan(row * columnCount, columnCount);
    given.line = givenLines[row];
    given.cells.assign(cells.begin(), cells.end());
    take(given);
  }
  const auto failAtEmptyRow = [&](int64_t line) {
    fail("{}:{}: this row is empty, and skipping it would put the others out of step; fill it in "
         "or remove it",
         fileName, line);
  };
  // The empty rows since the last row of data, and the line of the first.
  int64_t emptyLine = 0;
  int64_t rowsOfEmptyCells = 0;
  bool hasBegun = !names.empty();
  const auto unclosed = splitRecords(text, dialect, [&](const Record &row) {
    if (row.line < firstDataLine)
      return true;
    // A row of one empty cell must have been quoted. Whoever reads the cell reports it.
    if (row.width() == 0 && (columnCount > 1 || row.cells.size() != 1)) {
      // In a table of one column, an empty cell is saved as a blank line.
      const bool isRow =
          row.cells.empty() ? columnCount == 1 && hasBegun : hasBegun || firstDataLine == 1;
      if (refusesEmptyRows && isRow) {
        emptyLine = emptyLine == 0 ? row.line : emptyLine;
        rowsOfEmptyCells += row.cells.empty() ? 0 : 1;
      }
      return true;
    }
    if (emptyLine != 0)
      failAtEmptyRow(emptyLine);
    hasBegun = true;
    checkRow(row);
    take(row);
    return true;
  });
  // Several empty rows at the end are a spreadsheet's margin, but one may have lost its values.
  if (rowsOfEmptyCells == 1)
    failAtEmptyRow(emptyLine);
  if (unclosed)
    fail("{}:{}: a quote is opened and never closed; in a quoted cell, a quote is written twice",
         fileName, *unclosed);
  checkDecimalMarks();
}

double Sheet::number(const Record &row, size_t column) {
  const std::string &cell = row.cells[column];
  if (cell.empty())
    failAt(row, column, "the cell is empty; fill it in or remove the row");
  const auto value = parseCell(cell);
  if (!value)
    failAt(row, column,
           fmt::format("{} is not a plain number{}", excerpt(cell), remedyForNumber(cell)));
  if (!std::isfinite(static_cast<float>(*value)))
    failAt(row, column, fmt::format("{} is not a finite 32-bit number", excerpt(cell)));
  noteDecimalMark(row, cell);
  return *value;
}

const std::string &Sheet::word(const Record &row, size_t column) const {
  const std::string &cell = row.cells[column];
  if (cell.empty())
    failAt(row, column, "the cell is empty; fill it in or remove the row");
  if (isFailedValue(cell))
    failAt(row, column,
           fmt::format("{} marks a missing value; fill it in or remove the row", excerpt(cell)));
  if (!isUtf8(cell))
    failAt(row, column, "the text is not UTF-8; save the file as \"CSV UTF-8\"");
  return cell;
}

void Sheet::failAt(const Record &row, size_t column, std::string_view problem) const {
  fail("{}:{}: column {}: {}", fileName, row.line, describeColumn(column), problem);
}

void Sheet::noteDecimalMark(const Record &row, const std::string &cell) {
  if (!pointIsDecimal && cell.find('.') != std::string::npos) {
    if (!withPoint)
      withPoint = {row.line, cell};
    // Countries that separate cells with semicolons group thousands with points.
    pointIsDecimal = dialect.separator != ';' || !mayGroupThousands(cell, '.');
  }
  if (commaIsDecimal || cell.find(',') == std::string::npos)
    return;
  if (!withComma)
    withComma = {row.line, cell};
  commaIsDecimal = dialect.separator == ';' || !mayGroupThousands(cell, ',');
}

void Sheet::checkDecimalMarks() const {
  if (withComma && withPoint)
    fail("{}:{}: {} has a comma, but {} on line {} has a point; use one decimal mark, and no "
         "thousands separators",
         fileName, withComma->line, excerpt(withComma->cell), excerpt(withPoint->cell),
         withPoint->line);
  if (withComma && !commaIsDecimal)
    fail("{}:{}: the comma in {} may be a decimal mark or a thousands separator; use decimal "
         "points, and no thousands separators",
         fileName, withComma->line, excerpt(withComma->cell));
  if (withPoint && !pointIsDecimal)
    fail("{}:{}: the point in {} may be a decimal mark or a thousands separator; with semicolons, "
         "use decimal commas, and no thousands separators",
         fileName, withPoint->line, excerpt(withPoint->cell));
}

} // namespace voltaic::rt
