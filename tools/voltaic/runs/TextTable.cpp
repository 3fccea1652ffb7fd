#include "tools/voltaic/runs/TextTable.h"

#include "lang/Source.h"

#include <algorithm>

namespace voltaic::driver {
namespace {

size_t widthOf(const std::string &cell) {
  return std::ranges::count_if(cell, lang::startsCharacter);
}

} // namespace

std::string alignColumns(std::vector<Row> rows, std::string_view indent) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (Row &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = printable(std::move(row[column]));
      widths[column] = std::max(widths[column], widthOf(row[column]));
    }
  }
  std::string text;
  for (const Row &row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column)
      line.append(row[column]).append(widths[column] + kGap - widthOf(row[column]), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; }, '?');
  return text;
}

} // namespace voltaic::driver
