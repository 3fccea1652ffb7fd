// `voltaic runs list`.
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/runs/Commands.h"
#include "tools/voltaic/runs/RunRecord.h"
#include "tools/voltaic/runs/TextTable.h"

#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <variant>

namespace voltaic::driver {
namespace {

using Runs = std::vector<RunRecord>;
using Names = std::vector<std::string>;

constexpr const char *kAbsent = "-";

/// `val loss` goes to `json["val"]["loss"]`.
Json &placeOf(Json &json, const std::string &metric) {
  const size_t space = metric.find(' ');
  return json[metric.substr(0, space)][metric.substr(space + 1)];
}

/// The training loss, and all that is measured on held-out data.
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
  constexpr size_t kMostSettings = 6;
  Names settings = varyingNames(runs, &RunRecord::settings);
  if (settings.size() > kMostSettings)
    settings.clear();
  const Names metrics = headlineMetrics(runs);

  Row header{"run", "status", "step", "started"};
  header.insert(header.end(), settings.begin(), settings.end());
  header.insert(header.end(), metrics.begin(), metrics.end());
  header.emplace_back("fingerprint");
  std::vector<Row> rows{header};
  for (const RunRecord &run : runs) {
    Row row{run.name(), run.status, fmt::format("{}/{}", run.step, run.totalSteps), run.started};
    for (const std::string &name : settings)
      row.push_back(run.setting(name).value_or(kAbsent));
    for (const std::string &name : metrics) {
      const std::optional<double> value = valueOf(run.metrics, name);
      row.push_back(value ? rt::showMetric(*value) : kAbsent);
    }
    row.push_back(run.fingerprint.empty() ? kAbsent : run.shortFingerprint());
    rows.push_back(row);
  }
  print(alignColumns(rows));
}

struct Spread {
  size_t count = 0;
  double mean = 0;
  /// Of a sample, so NaN for a single run.
  double deviation = 0;
};

struct Group {
  /// The `train` statements of a script measure different things, so they never share a group.
  int64_t statement = 1;
  std::vector<std::optional<std::string>> values;
  std::vector<const RunRecord *> runs;

  std::optional<Spread> spreadOf(const std::string &metric) const {
    std::vector<double> samples;
    for (const RunRecord *run : runs)
      if (const std::optional<double> value = valueOf(run->metrics, metric))
        samples.push_back(*value);
    if (samples.empty())
      return std::nullopt;
    const auto count = static_cast<double>(samples.size());
    const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
    double squares = 0;
    for (const double sample : samples)
      squares += (sample - mean) * (sample - mean);
    return Spread{samples.size(), mean, std::sqrt(squares / (count - 1))};
  }
};

void requireKnown(const Runs &runs, const std::string &name) {
  Names known;
  for (const RunRecord &run : runs) {
    if (run.setting(name))
      return;
    for (const auto &setting : run.settings)
      addOnce(known, setting.first);
  }
  const auto nearest = lang::nearestName(name, known);
  rt::fail<rt::UsageError>("none of these runs has a setting `{}`{}", name,
                           nearest ? fmt::format("; did you mean `{}`?", *nearest) : "");
}

/// A setting as it compares: numbers by size however they are spelt, then words, then its absence.
/// A `double` would merge large seeds.
using SortKey = std::variant<long double, std::string, std::monostate>;

SortKey sortKeyOf(const std::optional<std::string> &value) {
  if (!value)
    return std::monostate();
  std::string digits = *value;
  std::erase(digits, '_');
  const char *end = digits.data() + digits.size();
  long double number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error == std::errc() && stop == end && std::isfinite(number))
    return number;
  return *value;
}

std::vector<Group> groupRuns(const Runs &runs, const Names &settings) {
  std::map<std::pair<std::vector<SortKey>, int64_t>, Group> sorted;
  for (const RunRecord &run : runs) {
    if (!run.complete()) {
      rt::warn(fmt::format("{} is left out of the means: its status is `{}`", printable(run.name()),
                           printable(run.status)));
      continue;
    }
    Group own{run.recipe ? run.recipe->statement : 1, {}, {}};
    std::vector<SortKey> keys;
    for (const std::string &name : settings)
      keys.push_back(sortKeyOf(own.values.emplace_back(run.setting(name))));
    sorted.try_emplace({keys, own.statement}, own).first->second.runs.push_back(&run);
  }
  std::vector<Group> groups;
  for (auto &entry : sorted)
    groups.push_back(std::move(entry.second));
  return groups;
}

Json toJson(const Group &group, const Names &settings, const Names &metrics) {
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
      placeOf(json["metrics"], name) = {
          {"mean", spread->mean}, {"deviation", spread->deviation}, {"count", spread->count}};
  return json;
}

std::string showSpread(const std::optional<Spread> &spread) {
  if (!spread)
    return kAbsent;
  const std::string mean = rt::showMetric(spread->mean);
  return spread->count == 1 ? mean : mean + " ± " + rt::showMetric(spread->deviation);
}

void printGroups(const std::vector<Group> &groups, const Names &settings, const Names &metrics) {
  const bool hasLaterTrains =
      std::ranges::any_of(groups, [](const Group &group) { return group.statement > 1; });
  Row header = settings;
  if (hasLaterTrains)
    header.emplace_back("train");
  header.emplace_back("runs");
  header.insert(header.end(), metrics.begin(), metrics.end());
  std::vector<Row> rows{header};
  for (const Group &group : groups) {
    Row &row = rows.emplace_back();
    for (const std::optional<std::string> &value : group.values)
      row.push_back(value.value_or(kAbsent));
    if (hasLaterTrains)
      row.push_back(std::to_string(group.statement));
    row.push_back(std::to_string(group.runs.size()));
    for (const std::string &name : metrics)
      row.push_back(showSpread(group.spreadOf(name)));
  }
  print(alignColumns(rows));
}

void listGroups(const Runs &runs, const RunsOptions &options) {
  for (const std::string &name : options.groupBy)
    requireKnown(runs, name);
  const std::vector<Group> groups = groupRuns(runs, options.groupBy);
  if (!options.json)
    return printGroups(groups, options.groupBy, headlineMetrics(runs));
  const Names metrics = metricNames(runs);
  for (const Group &group : groups)
    printJson(toJson(group, options.groupBy, metrics));
}

} // namespace

void listRuns(const RunsOptions &options) {
  const Runs runs = findRuns(options.runs);
  if (runs.empty())
    fmt::print(stderr, "there are no runs to list\n");
  else if (!options.groupBy.empty())
    listGroups(runs, options);
  else if (options.json)
    std::ranges::for_each(runs, [](const RunRecord &run) { printJson(toJson(run)); });
  else
    printRuns(runs);
}

} // namespace voltaic::driver
