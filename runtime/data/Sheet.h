#pragma once

#include "runtime/data/Records.h"

#include <filesystem>

namespace voltaic::rt {

/// A CSV or TSV file as people save it: finds the separator, the title, the header and the decimal
/// mark, and leaves the meaning of the columns to its user.
class Sheet {
public:
  Sheet(const std::filesystem::path &file, std::vector<std::string> &warnings);

  const std::string &name() const { return fileName; }
  size_t columns() const { return columnCount; }
  /// Empty if there is none.
  const std::vector<std::string> &header() const { return names; }
  /// Prefers an exact match to one in another letter case.
  std::optional<size_t> findColumn(std::string_view columnName) const;
  /// Its header name in backticks, or else its index.
  std::string describeColumn(size_t column) const;

  /// Visits the rows of data, of which there is at least one. Each has `columns()` cells or more.
  void forEachRow(const std::function<void(const Record &)> &take);
  /// The cell as a number that is finite in f32.
  double number(const Record &row, size_t column);
  [[noreturn]] void failAt(const Record &row, size_t column, std::string_view problem) const;

private:
  struct Example {
    int64_t line;
    std::string cell;
  };

  void findLayout(const std::vector<Record> &sample, std::vector<std::string> &warnings);
  void noteDecimalMark(const Record &row, const std::string &cell);
  void checkDecimalMarks() const;

  std::string fileName;
  std::string text;
  char separator = ',';
  size_t columnCount = 0;
  std::vector<std::string> names;
  int64_t firstDataLine = 1;
  std::optional<Example> withPoint, withComma;
  /// Some comma cannot be a thousands separator.
  bool commaIsDecimal = false;
};

} // namespace voltaic::rt
