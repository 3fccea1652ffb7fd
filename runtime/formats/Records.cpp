#include "runtime/formats/Records.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <csv.h>

#include <utility>

namespace voltaic::rt {
namespace {

/// Collects what libcsv reports, so that no exception has to pass through it.
struct Collector {
  Record record;
  bool complete = false;

  static void addCell(void *data, size_t size, void *self) {
    static_cast<Collector *>(self)->record.cells.emplace_back(
        trim({static_cast<const char *>(data), size}));
  }
  static void endRecord(int, void *self) { static_cast<Collector *>(self)->complete = true; }
};

struct Parser : csv_parser {
  Parser(Dialect dialect, unsigned char flags) : csv_parser{} {
    csv_init(this, flags);
    csv_set_delim(this, dialect.separator);
    csv_set_quote(this, dialect.quotes ? '"' : '\0');
    csv_set_blk_size(this, size_t{1} << 16);
  }
  Parser(const Parser &) = delete;
  Parser &operator=(const Parser &) = delete;
  ~Parser() { csv_free(this); }
};

} // namespace

std::string_view takeLine(std::string_view &text) {
  size_t length =
      std::ranges::find_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }) -
      text.begin();
  const std::string_view rest = text.substr(length);
  length += rest.starts_with("\r\r\n") ? 3 : rest.starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(line.size());
  return line;
}

size_t Record::width() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].empty())
    --count;
  return count;
}

bool hasProperQuotes(std::string_view text, char separator) {
  Parser parser({separator}, CSV_STRICT | CSV_STRICT_FINI);
  return csv_parse(&parser, text.data(), text.size(), nullptr, nullptr, nullptr) == text.size() &&
         csv_fini(&parser, nullptr, nullptr, nullptr) == 0;
}

std::optional<int64_t> splitRecords(std::string_view text, Dialect dialect,
                                    const std::function<bool(const Record &)> &take) {
  Parser parser(dialect, CSV_REPALL_NL);
  Collector collector;
  Record &record = collector.record;
  record.line = 1;
  // Lines are fed one at a time in order to count them.
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = takeLine(text);
    if (csv_parse(&parser, line.data(), line.size(), Collector::addCell, Collector::endRecord,
                  &collector) != line.size())
      fail("cannot read line {}: {}", number, csv_strerror(csv_error(&parser)));
    if (!std::exchange(collector.complete, false))
      continue;
    if (!take(record))
      return std::nullopt;
    record.cells.clear();
    record.line = number + 1;
  }
  // A stray quote inside a cell is harmless; one left open would swallow the rest of the file.
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
  if (csv_fini(&parser, Collector::addCell, Collector::endRecord, &collector) != 0)
    return record.line;
  if (!record.cells.empty())
    take(record);
  return std::nullopt;
}

std::optional<double> parseCell(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-"))
    cell.remove_prefix(1);
  if (const auto value = parseNumber<double>(cell))
    return value;
  constexpr std::string_view kMinusSign = "\u2212";
  std::string plain(cell);
  if (plain.starts_with(kMinusSign))
    plain.replace(0, kMinusSign.size(), "-");
  std::ranges::replace(plain, ',', '.');
  return parseNumber<double>(plain);
}

} // namespace voltaic::rt
