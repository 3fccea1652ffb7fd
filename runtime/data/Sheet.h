// Reads a CSV or TSV file as people save it.
#pragma once

#include "runtime/formats/Records.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

namespace voltaic::rt {

inline bool isNumber(const std::string &cell) { return parseCell(cell).has_value(); }

inline size_t countNumbers(const Record &record) {
  return std::ranges::count_if(record.cells, isNumber);
}

/// Whether the cell is a program's mark for a missing value, which nobody would use as a name.
inline bool isFailedValue(const std::string &cell) {
  static const std::set<std::string_view> kMarks{"NaN",   "nan",     "NAN",     "<NA>",
                                                 "#N/A",  "#NAME?",  "#NULL!",  "#NUM!",
                                                 "#REF!", "#VALUE!", "#DIV/0!", "#SPILL!"};
  return kMarks.contains(cell);
}

/// Whether a cell holds text that is neither a number nor the mark of a missing one.
bool isWord(const std::string &cell);

/// Finds the separator, the title, the header and the decimal mark, and leaves the meaning of the
/// columns to the caller.
class Sheet {
public:
  /// Free text has separators and numbers of its own, which must not decide how it is cut.
  enum class Content { Values, Text };

  /// `expectedNames` help to find the header where numbers do not set the data apart from it.
  Sheet(const std::filesystem::path &file, const std::vector<std::string> &expectedNames,
        std::vector<std::string> &warnings, Content content = Content::Values);
  /// Wraps cells that were read from another format, row after row, with the line of each row.
  Sheet(std::string origin, std::vector<std::string> header, std::vector<std::string> cells,
        std::vector<int64_t> lines);

  const std::string &name() const { return fileName; }
  size_t columns() const { return columnCount; }
  /// The header is empty if the file has none.
  const std::vector<std::string> &header() const { return names; }
  /// Prefers an exact match to one in another letter case, of which there must not be several.
  std::optional<size_t> findColumn(std::string_view columnName) const;
  /// Names a column in a message, by its header in backticks or else by its index.
  std::string describeColumn(size_t column) const;
  /// These two look only at the first rows.
  bool holdsNumbers(size_t column) const;
  bool countsRows(size_t column) const;
  /// The first row of a table of words, if it is read as data but could as well be a header.
  const std::optional<Record> &possibleHeader() const { return doubtfulFirstRow; }

  /// Makes an empty row an error, for uses in which skipping it would shift the rows below.
  void refuseEmptyRows() { refusesEmptyRows = true; }
  /// Visits the rows of data, of which there is at least one. Each has `columns()` cells or more.
  void forEachRow(const std::function<void(const Record &)> &take);
  /// Reads the cell as a number, which must be finite in f32.
  double number(const Record &row, size_t column);
  /// Reads the cell as a name, which must be UTF-8, and neither empty nor a mark such as `#N/A`.
  const std::string &word(const Record &row, size_t column) const;
  [[noreturn]] void failAt(const Record &row, size_t column, std::string_view problem) const;

private:
  struct Example {
    int64_t line;
    std::string cell;
  };

  std::pair<Dialect, std::vector<Record>> sampleText() const;
  bool hasExpectedName(const Record &record) const;
  bool spellsExpectedNames(const Record &record) const;
  const Record *findHeader(std::vector<std::string> &warnings);
  void checkHeader(const Record &header, std::vector<std::string> &warnings) const;
  void checkFirstRow(const Record &first) const;
  const Record *findHeaderAmongWords();
  bool recurs(const Record &first) const;
  [[noreturn]] void failAtTitle(const Record &title) const;
  void checkRow(const Record &row) const;
  void noteDecimalMark(const Record &row, const std::string &cell);
  void checkDecimalMarks() const;

  std::string fileName;
  std::string text;
  /// A sheet that wraps another format has these in place of `text`.
  std::vector<std::string> givenCells;
  std::vector<int64_t> givenLines;
  /// These two hold names as `foldedName` spells them.
  std::set<std::string> expectedNames;
  std::multimap<std::string, size_t> columnsByName;
  Dialect dialect;
  /// The first records that are not empty. Once the header is found, only those of data are left.
  std::vector<Record> sample;
  std::optional<Record> doubtfulFirstRow;
  bool refusesEmptyRows = false;
  size_t columnCount = 0;
  std::vector<std::string> names;
  int64_t firstDataLine = 1;
  std::optional<Example> withPoint, withComma;
  /// Whether a comma, or a point, has been seen where it cannot be a thousands separator.
  bool commaIsDecimal = false, pointIsDecimal = false;
};

} // namespace voltaic::rt
