// `voltaic runs export`.
#include "runtime/data/Outputs.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/runs/Commands.h"
#include "tools/voltaic/runs/Deliver.h"
#include "tools/voltaic/runs/TextTable.h"
#include "tools/voltaic/runs/Zarr.h"

#include <fmt/ranges.h>

#include <cmath>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

std::string settingCell(const std::optional<std::string> &value) {
  if (!value)
    return "";
  // A spreadsheet would drop the zeros of `007`.
  const Json number = Json::parse(*value, nullptr, /*allow_exceptions=*/false);
  return number.is_number() && rt::trim(*value) == *value ? *value : rt::textCell(*value);
}

std::string metricCell(const std::optional<double> &value) {
  return !value ? "" : std::isnan(*value) ? "NaN" : fmt::to_string(*value);
}

std::string toCsv(const std::vector<RunRecord> &runs) {
  const std::vector<std::string> names = shortNames(runs),
                                 settings = varyingNames(runs, &RunRecord::settings);
  std::vector<std::vector<rt::LogLine>> logs;
  std::vector<std::string> metrics;
  for (const RunRecord &run : runs)
    for (const rt::LogLine &line : logs.emplace_back(run.readLog()))
      for (const rt::Metric &metric : line.metrics)
        addOnce(metrics, metric.name);

  std::string text;
  const auto addRow = [&](const Row &row) { text += fmt::format("{}\n", fmt::join(row, ",")); };
  Row header{"run", "step", "epoch", "split"};
  // Release 0.1 let a metric be called `run`.
  for (const std::string &name : metrics)
    header.push_back(rt::textCell(name == "run" ? "metric.run" : name));
  // `lr` and `loss` are the names of both a metric and a setting.
  for (const std::string &name : settings)
    header.push_back(rt::textCell("setting." + name));
  addRow(header);
  for (size_t index = 0; index < runs.size(); ++index) {
    Row settingCells;
    for (const std::string &name : settings)
      settingCells.push_back(settingCell(runs[index].setting(name)));
    for (const rt::LogLine &line : logs[index]) {
      Row row{rt::textCell(names[index]), std::to_string(line.step), std::to_string(line.epoch),
              line.split};
      for (const std::string &name : metrics)
        row.push_back(metricCell(valueOf(line.metrics, name)));
      row.insert(row.end(), settingCells.begin(), settingCells.end());
      addRow(row);
    }
  }
  return text;
}

std::string chooseFormat(const std::string &given, const fs::path &output) {
  const std::string extension = rt::toLowerCase(output.extension());
  const std::string implied =
      extension == ".csv" || extension == ".zarr" ? extension.substr(1) : "";
  if (!given.empty() && !implied.empty() && given != implied)
    rt::fail<rt::UsageError>("`--format {}` does not suit the name `{}`", given, output.string());
  if (given.empty() && implied.empty() && !output.empty())
    rt::fail<rt::UsageError>("`{}` ends in neither `.csv` nor `.zarr`; say which with `--format`",
                             output.string());
  if (given == "zarr" && output.empty())
    rt::fail<rt::UsageError>("a Zarr store is a folder; name it with `-o`");
  return given.empty() ? implied : given;
}

} // namespace

void exportRuns(const RunsOptions &options) {
  const fs::path output =
      options.output.has_filename() ? options.output : options.output.parent_path();
  const std::string format = chooseFormat(options.format, output);
  const std::vector<RunRecord> runs = requireRuns(options.runs);
  if (format == "zarr")
    writeZarr(output, runs);
  else
    deliver(toCsv(runs), output, runs);
}

} // namespace voltaic::driver
