#include "runtime/train/MetricsLog.h"

#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"

#include <cmath>
#include <optional>

namespace voltaic::rt {
namespace {

std::optional<LogLine> parseLine(std::string_view text) {
  const Json json = parseJson(text);
  if (!json.is_object())
    return std::nullopt;
  LogLine line{{}, -1, -1};
  for (const auto &item : json.items()) {
    const Json &value = item.value();
    if (item.key() == "step" && value.is_number_unsigned())
      value.get_to(line.step);
    else if (item.key() == "epoch" && value.is_number_unsigned())
      value.get_to(line.epoch);
    else if (item.key() == "split" && (value == "train" || value == "val" || value == "test"))
      value.get_to(line.split);
    else if (value.is_number() || value.is_null())
      line.metrics.push_back({item.key(), value.is_null() ? NAN : value.get<double>()});
    else
      return std::nullopt;
  }
  if (line.step < 0 || line.epoch < 0 || line.split.empty())
    return std::nullopt;
  return line;
}

} // namespace

std::string toJsonLine(const LogLine &line) {
  std::string text = fmt::format(R"({{"step": {}, "epoch": {}, "split": {})", line.step, line.epoch,
                                 toText(Json(line.split)));
  for (const Metric &metric : line.metrics)
    text += fmt::format(", {}: {}", toText(Json(metric.name)), toText(Json(metric.value)));
  return text + "}\n";
}

std::vector<LogLine> readMetricsLog(const std::filesystem::path &file, bool skipsDamage) {
  const std::string content = readFile(file);
  std::vector<LogLine> lines;
  size_t begin = 0;
  for (int64_t number = 1;; ++number) {
    const size_t end = content.find('\n', begin);
    if (end == std::string::npos)
      return lines;
    const std::string_view text = std::string_view(content).substr(begin, end - begin);
    if (std::optional<LogLine> line = parseLine(text))
      lines.push_back(std::move(*line));
    else if (!skipsDamage)
      fail("{}:{}: {} is not a line of metrics", file.string(), number, excerpt(text));
    begin = end + 1;
  }
}

} // namespace voltaic::rt
