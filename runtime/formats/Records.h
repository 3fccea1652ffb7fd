// Splits delimited text into records of cells.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace voltaic::rt {

struct Record {
  /// The line on which the record begins, counted from 1.
  int64_t line = 0;
  /// The cells, unquoted and trimmed.
  std::vector<std::string> cells;

  /// The number of cells up to the last that is not empty.
  size_t width() const;
};

/// Removes the first line from `text` and returns it with its LF, CRLF or CR. CR CR LF, which
/// Python's `csv` module often writes on Windows, ends one line too.
std::string_view takeLine(std::string_view &text);

struct Dialect {
  char separator = ',';
  /// If this is false, a quote is a character like any other.
  bool quotes = true;
};

/// Whether every quote stands where a program that quotes cells would put it.
bool hasProperQuotes(std::string_view text, char separator);

/// Passes each record to `take`, until that returns false. A blank line's record has no cells.
/// Returns the line of a record whose quote is never closed, if there is one.
std::optional<int64_t> splitRecords(std::string_view text, Dialect dialect,
                                    const std::function<bool(const Record &)> &take);

/// A cell's value, written with a decimal point or a decimal comma.
std::optional<double> parseCell(std::string_view cell);

} // namespace voltaic::rt
