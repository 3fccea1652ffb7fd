#include "tools/voltaic/Output.h"

#include "compiler/driver/support/Text.h"
#include "lang/Source.h"
#include "runtime/support/Error.h"

#include <cstring>

namespace voltaic::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    rt::fail("cannot write the output: {}", std::strerror(errno));
}

void printJson(const Json &value) { printLine("{}", rt::toText(value)); }

void printTable(std::vector<Cells> lines, std::string_view indent) {
  constexpr size_t kGap = 2;
  const auto widthOf = [](const std::string &cell) -> size_t {
    return std::ranges::count_if(cell, lang::startsCharacter);
  };
  std::vector<size_t> widths;
  for (Cells &cells : lines) {
    widths.resize(std::max(widths.size(), cells.size()));
    for (size_t column = 0; column < cells.size(); ++column) {
      cells[column] = driver::printable(std::move(cells[column]));
      widths[column] = std::max(widths[column], widthOf(cells[column]));
    }
  }
  std::string text;
  for (const Cells &cells : lines) {
    std::string line(indent);
    for (size_t column = 0; column < cells.size(); ++column)
      line.append(cells[column]).append(widths[column] + kGap - widthOf(cells[column]), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  print(text);
}

} // namespace voltaic::cli
