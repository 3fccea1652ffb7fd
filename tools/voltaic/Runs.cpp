// `runs show`, `runs diff`, `runs export` and `report`.
#include "compiler/driver/history/Compare.h"
#include "compiler/driver/history/Export.h"
#include "compiler/driver/support/Text.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

std::vector<int64_t> checkpointsOf(const RunRecord &run) {
  const std::vector<int64_t> newestFirst = run.files.checkpointSteps();
  return {newestFirst.rbegin(), newestFirst.rend()};
}

void printSection(std::string_view title, const std::vector<Cells> &table) {
  if (!table.empty())
    printLine("{}", title);
  printTable(table, "  ");
}

void printFacts(std::string_view title, const Facts &facts) {
  std::vector<Cells> table;
  for (const auto &[name, value] : facts)
    table.push_back({name, value});
  printSection(title, table);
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

std::vector<Cells> settingsOf(const RunRecord &run) {
  std::vector<Cells> table;
  for (const auto &[name, value] : run.settings) {
    const auto origin = run.origins.find(name);
    table.push_back({name, origin == run.origins.end()
                               ? value
                               : fmt::format("{} ({})", value, origin->second)});
  }
  return table;
}

std::vector<Cells> processesOf(const RunRecord &run) {
  std::vector<Cells> table;
  for (const RunRecord::Process &process : run.processes)
    table.push_back({fmt::format("steps {} to {}", process.fromStep, process.toStep),
                     process.started, process.place, process.command});
  return table;
}

std::vector<Cells> tableOfChanges(const Json &changes) {
  const auto shown = [](const Json &value) {
    return value.is_null() ? "(none)" : value.get<std::string>();
  };
  std::vector<Cells> table;
  if (changes.is_array())
    for (const Json &line : changes)
      table.push_back({fmt::format("{} {}:{}", shown(line["change"]), shown(line["file"]),
                                   line["line"].get<size_t>()),
                       shown(line["text"])});
  else
    for (const auto &item : changes.items())
      table.push_back({item.key(), shown(item.value()[0]) + " -> " + shown(item.value()[1])});
  return table;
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

void showRunCommand(const Flags &flags) {
  const RunRecord run = openRun(flags.runs.front());
  if (flags.json) {
    Json json = {{"run", run.name()}};
    json.update(run.manifest);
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

void diffRunsCommand(const Flags &flags) {
  const std::vector<RunRecord> first = trainsOf(flags.runs[0]), second = trainsOf(flags.runs[1]);
  const Json sections = compareRuns(first, second);
  if (flags.json)
    printJson(sections);
  else if (std::ranges::all_of(sections, &Json::empty))
    printLine("no differences");
  else
    for (const auto &section : sections.items())
      printSection(section.key(), tableOfChanges(section.value()));
}

void exportRunsCommand(const Flags &flags) {
  const fs::path output = flags.output.has_filename() ? flags.output : flags.output.parent_path();
  const std::string format = chooseFormat(flags.format, output);
  const std::vector<RunRecord> runs = requireRuns(flags.runs);
  if (format == "zarr")
    writeZarr(output, runs);
  else if (output.empty())
    print(toCsv(runs));
  else
    writeExport(output, toCsv(runs), runs);
}

void reportCommand(const Flags &flags) {
  const std::vector<RunRecord> runs = requireRuns(flags.runs);
  const fs::path output = writeReport(flags.output, runs);
  if (flags.json)
    printJson({{"report", output.string()}, {"runs", shortNames(runs)}});
  else if (fs::is_regular_file(fs::symlink_status(output)))
    printLine("{}", output.string());
}

} // namespace voltaic::cli
