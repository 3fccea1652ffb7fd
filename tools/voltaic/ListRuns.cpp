// `runs list`.
#include "compiler/driver/history/Compare.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

using Runs = std::vector<RunRecord>;
using Names = std::vector<std::string>;

constexpr const char *kAbsent = "-";

/// Returns the place of a metric, so `json["val"]["loss"]` for `val loss`.
Json &metricIn(Json &json, const std::string &metric) {
  const size_t space = metric.find(' ');
  return json[metric.substr(0, space)][metric.substr(space + 1)];
}

/// Lists the training loss, and all that is measured on held-out data.
Names headlineMetrics(const Runs &runs) {
  Names names = metricNames(runs);
  std::erase_if(names, [](const std::string &name) {
    return name.starts_with("train ") && name != "train loss";
  });
  return names;
}

Json toJson(const RunRecord &run) {
  Json settings = Json::object();
  for (const auto &[name, value] : run.settings)
    settings[name] = value;
  return {{"run", run.name()},
          {"status", run.status},
          {"step", run.step},
          {"total_steps", run.totalSteps},
          {"source", run.sourceName},
          {"model", run.model},
          {"started", run.started},
          {"seconds", run.seconds},
          {"fingerprint", run.manifest.at("fingerprint")},
          {"settings", settings},
          {"metrics", run.manifest.value("metrics", Json::object())}};
}

void printRuns(const Runs &runs) {
  // Runs of different scripts differ in nearly everything, which would swamp the table.
  constexpr size_t kMaxSettings = 6;
  Names settings = varyingNames(runs, &RunRecord::settings);
  if (settings.size() > kMaxSettings)
    settings.clear();
  const Names metrics = headlineMetrics(runs);

  Cells header{"run", "status", "step", "started"};
  header.insert(header.end(), settings.begin(), settings.end());
  header.insert(header.end(), metrics.begin(), metrics.end());
  header.emplace_back("fingerprint");
  std::vector<Cells> table{header};
  for (const RunRecord &run : runs) {
    Cells cells{run.name(), run.status, fmt::format("{}/{}", run.step, run.totalSteps),
                run.started};
    for (const std::string &name : settings)
      cells.push_back(run.setting(name).value_or(kAbsent));
    for (const std::string &name : metrics) {
      const std::optional<double> value = valueOf(run.metrics, name);
      cells.push_back(value ? rt::showMetric(*value) : kAbsent);
    }
    cells.push_back(run.fingerprint.empty() ? kAbsent : run.shortFingerprint());
    table.push_back(cells);
  }
  printTable(table);
}

Json toJson(const RunGroup &group, const Names &settings, const Names &metrics) {
  Json json = {{"group", Json::object()},
               {"train", group.statement},
               {"runs", Json::array()},
               {"metrics", Json::object()}};
  for (size_t index = 0; index < settings.size(); ++index)
    json["group"][settings[index]] = group.values[index] ? Json(*group.values[index]) : Json();
  for (const RunRecord *run : group.runs)
    json["runs"].push_back(run->name());
  for (const std::string &name : metrics)
    if (const std::optional<Spread> spread = group.spreadOf(name))
      metricIn(json["metrics"], name) = {
          {"mean", spread->mean}, {"deviation", spread->deviation}, {"count", spread->count}};
  return json;
}

std::string showSpread(const std::optional<Spread> &spread) {
  if (!spread)
    return kAbsent;
  const std::string mean = rt::showMetric(spread->mean);
  return spread->count == 1 ? mean : mean + " ± " + rt::showMetric(spread->deviation);
}

void printGroups(const std::vector<RunGroup> &groups, const Names &settings, const Names &metrics) {
  const bool hasLaterTrains =
      std::ranges::any_of(groups, [](const RunGroup &group) { return group.statement > 1; });
  Cells header = settings;
  if (hasLaterTrains)
    header.emplace_back("train");
  header.emplace_back("runs");
  header.insert(header.end(), metrics.begin(), metrics.end());
  std::vector<Cells> table{header};
  for (const RunGroup &group : groups) {
    Cells &cells = table.emplace_back();
    for (const std::optional<std::string> &value : group.values)
      cells.push_back(value.value_or(kAbsent));
    if (hasLaterTrains)
      cells.push_back(std::to_string(group.statement));
    cells.push_back(std::to_string(group.runs.size()));
    for (const std::string &name : metrics)
      cells.push_back(showSpread(group.spreadOf(name)));
  }
  printTable(table);
}

void listGroups(const Runs &runs, const Flags &flags) {
  const std::vector<RunGroup> groups = groupRuns(runs, flags.groupBy);
  if (!flags.json)
    return printGroups(groups, flags.groupBy, headlineMetrics(runs));
  const Names metrics = metricNames(runs);
  for (const RunGroup &group : groups)
    printJson(toJson(group, flags.groupBy, metrics));
}

} // namespace

void listRunsCommand(const Flags &flags) {
  const Runs runs = findRuns(flags.runs);
  if (runs.empty())
    flags.log().note("there are no runs to list");
  else if (!flags.groupBy.empty())
    listGroups(runs, flags);
  else if (flags.json)
    std::ranges::for_each(runs, [](const RunRecord &run) { printJson(toJson(run)); });
  else
    printRuns(runs);
}

} // namespace voltaic::cli
