// `voltaic runs show`.
#include "tools/voltaic/Output.h"
#include "tools/voltaic/runs/Commands.h"
#include "tools/voltaic/runs/RunRecord.h"
#include "tools/voltaic/runs/TextTable.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

std::vector<int64_t> checkpointsOf(const RunRecord &run) {
  const std::vector<int64_t> newestFirst = run.files.checkpointSteps();
  return {newestFirst.rbegin(), newestFirst.rend()};
}

void printSection(std::string_view title, const std::vector<Row> &rows) {
  if (!rows.empty())
    print(fmt::format("{}\n{}", title, alignColumns(rows, "  ")));
}

void printFacts(std::string_view title, const Facts &facts) {
  std::vector<Row> rows;
  for (const auto &[name, value] : facts)
    rows.push_back({name, value});
  printSection(title, rows);
}

Facts summaryOf(const RunRecord &run) {
  std::vector<std::string> sources{run.sourceName};
  if (run.recipe)
    for (const auto &file : run.recipe->imports)
      addOnce(sources, file->name);
  Facts facts{{"status", run.status},
              {"error", run.error},
              {"step", fmt::format("{} of {}", run.step, run.totalSteps)},
              {"fingerprint", run.fingerprint},
              {"model", run.model},
              {"source", fmt::format("{}", fmt::join(sources, ", "))},
              {"started", run.started},
              {"seconds", fmt::format("{:.1f}", run.seconds)},
              {"checkpoints", fmt::format("{}", fmt::join(checkpointsOf(run), ", "))}};
  std::erase_if(facts, [](const auto &fact) { return fact.second.empty(); });
  return facts;
}

std::vector<Row> settingsOf(const RunRecord &run) {
  std::vector<Row> rows;
  for (const auto &[name, value] : run.settings) {
    const auto origin = run.origins.find(name);
    rows.push_back({name, origin == run.origins.end()
                              ? value
                              : fmt::format("{} ({})", value, origin->second)});
  }
  return rows;
}

std::vector<Row> processesOf(const RunRecord &run) {
  std::vector<Row> rows;
  for (const RunRecord::Process &process : run.processes)
    rows.push_back({fmt::format("steps {} to {}", process.fromStep, process.toStep),
                    process.started, process.place, process.command});
  return rows;
}

} // namespace

void showRun(const RunsOptions &options) {
  const RunRecord run = openRun(options.runs.front());
  if (options.json) {
    Json json = {{"run", run.name()}};
    json.update(run.manifest);
    json["status"] = run.status;
    json["checkpoints"] = checkpointsOf(run);
    return printJson(json);
  }
  Facts metrics;
  for (const rt::Metric &metric : run.metrics)
    metrics.emplace_back(metric.name, rt::showMetric(metric.value));
  printFacts(printable(run.name()), summaryOf(run));
  printFacts("metrics", metrics);
  printSection("settings", settingsOf(run));
  printFacts("data", run.data);
  printFacts("versions", run.versions);
  printFacts("host", run.host);
  printSection("processes", processesOf(run));
}

} // namespace voltaic::driver
