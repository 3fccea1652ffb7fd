#include "compiler/driver/history/Export.h"

#include "runtime/cli/OutputGuard.h"
#include "runtime/data/Outputs.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <fmt/ranges.h>

#include <cmath>

namespace voltaic::driver {
namespace {

std::string settingCell(const std::optional<std::string> &value) {
  if (!value)
    return "";
  // Only JSON's numbers stay unquoted, since a spreadsheet would drop the zeros of `007`.
  const Json number = Json::parse(*value, nullptr, /*allow_exceptions=*/false);
  return number.is_number() && rt::trim(*value) == *value ? *value : rt::textCell(*value);
}

std::string metricCell(const std::optional<double> &value) {
  return !value ? "" : std::isnan(*value) ? "NaN" : fmt::to_string(*value);
}

} // namespace

std::string toCsv(const std::vector<RunRecord> &runs) {
  using Cells = std::vector<std::string>;
  const std::vector<std::string> names = shortNames(runs),
                                 settings = varyingNames(runs, &RunRecord::settings);
  std::vector<std::vector<rt::LogLine>> logs;
  std::vector<std::string> metrics;
  for (const RunRecord &run : runs)
    for (const rt::LogLine &line : logs.emplace_back(run.readLog()))
      for (const rt::Metric &metric : line.metrics)
        addOnce(metrics, metric.name);

  std::string text;
  const auto addRow = [&](const Cells &row) { text += fmt::format("{}\n", fmt::join(row, ",")); };
  Cells header{"run", "step", "epoch", "split"};
  // Release 0.1 let a metric be called `run`.
  for (const std::string &name : metrics)
    header.push_back(rt::textCell(name == "run" ? "metric.run" : name));
  // `lr` and `loss` are the names of both a metric and a setting.
  for (const std::string &name : settings)
    header.push_back(rt::textCell("setting." + name));
  addRow(header);
  for (size_t index = 0; index < runs.size(); ++index) {
    Cells settingCells;
    for (const std::string &name : settings)
      settingCells.push_back(settingCell(runs[index].setting(name)));
    for (const rt::LogLine &line : logs[index]) {
      Cells row{rt::textCell(names[index]), std::to_string(line.step), std::to_string(line.epoch),
                line.split};
      for (const std::string &name : metrics)
        row.push_back(metricCell(valueOf(line.metrics, name)));
      row.insert(row.end(), settingCells.begin(), settingCells.end());
      addRow(row);
    }
  }
  return text;
}

void writeExport(const fs::path &output, std::string_view content,
                 const std::vector<RunRecord> &runs) {
  rt::OutputGuard guard;
  for (const RunRecord &run : runs)
    for (const std::string &file : run.dataFiles)
      guard.protect(run.directory / file, "the data of " + run.name());
  guard.check(output);
  rt::writeFile(output, content);
}

} // namespace voltaic::driver
