#include "compiler/driver/history/Compare.h"

#include "compiler/driver/history/LineDiff.h"

#include <fmt/format.h>

namespace voltaic::driver {
namespace {

/// Maps each name whose values differ to both of them, with `null` for none.
Json compare(const Facts &first, const Facts &second) {
  Json changes = Json::object();
  const auto toJson = [](const std::optional<std::string> &value) {
    return value ? Json(*value) : Json();
  };
  for (const Facts *facts : {&first, &second})
    for (const auto &[name, ignored] : *facts)
      if (valueOf(first, name) != valueOf(second, name))
        changes[name] = Json::array({toJson(valueOf(first, name)), toJson(valueOf(second, name))});
  return changes;
}

/// Shows the metrics with every digit, since the last one may be all that differs.
Facts exactly(const std::vector<rt::Metric> &metrics, const std::string &prefix = "") {
  Facts facts;
  for (const rt::Metric &metric : metrics)
    facts.emplace_back(prefix + metric.name, fmt::to_string(metric.value));
  return facts;
}

Facts resultOf(const RunRecord &run) {
  Facts facts{{"status", run.status}, {"step", std::to_string(run.step)}};
  if (!run.fingerprint.empty())
    facts.emplace_back("fingerprint", run.fingerprint);
  return facts;
}

/// Compares the earliest line that both logs have with different values.
Json firstLoggedDifference(const RunRecord &first, const RunRecord &second) {
  std::map<std::pair<int64_t, std::string>, std::vector<rt::Metric>> others;
  for (rt::LogLine &line : second.readLog())
    others[{line.step, line.split}] = std::move(line.metrics);
  for (const rt::LogLine &line : first.readLog()) {
    const auto other = others.find({line.step, line.split});
    if (other == others.end())
      continue;
    const std::string prefix = fmt::format("step {} {} ", line.step, line.split);
    Json changes = compare(exactly(line.metrics, prefix), exactly(other->second, prefix));
    if (!changes.empty())
      return changes;
  }
  return Json::object();
}

/// The script is matched with the other run's whatever it is called, and an import by its name.
Json compareSources(const RunRecord &first, const RunRecord &second) {
  std::map<std::string, std::array<std::string, 2>> texts{
      {"", {first.sourceText, second.sourceText}}};
  for (const size_t side : {0, 1})
    if (const auto &recipe = (side == 0 ? first : second).recipe)
      for (const auto &file : recipe->imports)
        texts[file->name][side] = file->text;
  Json changes = Json::array();
  for (const auto &[name, pair] : texts)
    for (const ChangedLine &line : diffLines(pair[0], pair[1]))
      changes.push_back({{"file", name.empty() ? (line.added ? second : first).sourceName : name},
                         {"line", line.number},
                         {"change", line.added ? "+" : "-"},
                         {"text", line.text}});
  return changes;
}

Json compareTrains(const RunRecord &first, const RunRecord &second) {
  return {{"source", compareSources(first, second)},
          {"settings", compare(first.settings, second.settings)},
          {"data", compare(first.data, second.data)},
          {"versions", compare(first.versions, second.versions)},
          {"host", compare(first.host, second.host)},
          {"result", compare(resultOf(first), resultOf(second))},
          {"metrics", compare(exactly(first.metrics), exactly(second.metrics))},
          {"log", firstLoggedDifference(first, second)}};
}

} // namespace

Json compareRuns(const std::vector<RunRecord> &first, const std::vector<RunRecord> &second) {
  Json sections = compareTrains(first.front(), second.front());
  if (first.size() != second.size())
    sections["result"]["trains"] = {std::to_string(first.size()), std::to_string(second.size())};
  for (size_t index = 1; index < std::min(first.size(), second.size()); ++index) {
    const Json later = compareTrains(first[index], second[index]);
    for (const auto &section : later.items())
      if (!section.value().empty() && section.value() != sections[section.key()])
        sections[fmt::format("{} of {}", section.key(),
                             first[index].files.path().filename().string())] = section.value();
  }
  return sections;
}

} // namespace voltaic::driver
