// What a cell looks like, for finding the layout of a table.
#pragma once

#include "runtime/formats/Records.h"

#include <algorithm>
#include <set>

namespace voltaic::rt {

inline bool isNumber(const std::string &cell) { return parseCell(cell).has_value(); }

inline size_t countNumbers(const Record &record) {
  return std::ranges::count_if(record.cells, isNumber);
}

/// What a program leaves where it has no value, and nobody would choose as a name.
inline bool isFailedValue(const std::string &cell) {
  static const std::set<std::string_view> kMarks{"NaN",   "nan",     "NAN",     "<NA>",
                                                 "#N/A",  "#NAME?",  "#NULL!",  "#NUM!",
                                                 "#REF!", "#VALUE!", "#DIV/0!", "#SPILL!"};
  return kMarks.contains(cell);
}

} // namespace voltaic::rt
