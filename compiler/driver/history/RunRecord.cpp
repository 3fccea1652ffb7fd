#include "compiler/driver/history/RunRecord.h"

#include "runtime/runs/RunManifest.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <set>

namespace voltaic::driver {
namespace {

/// A manifest nests five deep. Copying and printing JSON recurse, so the depth needs a bound.
constexpr int kMaxJsonDepth = 32;

Json parseManifest(const fs::path &file) {
  Json json = Json::parse(rt::readFile(file), [&](int depth, Json::parse_event_t, const Json &) {
    if (depth > kMaxJsonDepth)
      rt::fail("{} is not a run's manifest: it nests more than {} deep", file.string(), depth - 1);
    return true;
  });
  if (const Json &version = json.at("format_version"); version != rt::RunManifest::kVersion)
    rt::fail("{} has format version {}, but this program reads version {}", file.string(),
             rt::toText(version), rt::RunManifest::kVersion);
  return json;
}

std::string shown(const Json &value) {
  if (!value.is_array())
    return value.is_string() ? value.get<std::string>() : rt::toText(value);
  std::string text;
  for (const Json &item : value)
    text += (text.empty() ? "" : ", ") + shown(item);
  return text;
}

/// Adds the leaves of `json` to `facts`, each named by the keys that lead to it.
void flatten(const Json &json, const std::string &name, Facts &facts) {
  if (json.is_object())
    for (const auto &item : json.items())
      flatten(item.value(), name.empty() ? item.key() : name + " " + item.key(), facts);
  else if (!json.empty())
    facts.emplace_back(name, shown(json));
}

void put(Facts &facts, const std::string &name, const std::string &value) {
  if (!valueOf(facts, name))
    facts.emplace_back(name, value);
}

void readSettings(RunRecord &run) {
  for (const auto &item : run.manifest.at("settings").items()) {
    put(run.settings, item.key(), item.value().at("value"));
    run.identity.settings.emplace_back(item.key(), item.value().at("value"));
    run.origins[item.key()] = item.value().at("origin");
  }
  // The settings above win, since `voltaic-rt` may have replaced the compile-time overrides.
  if (run.recipe)
    for (const auto &setting : run.recipe->overrides)
      put(run.settings, std::string(listedName(setting->name)), setting->value);
  const Json variables = run.manifest.value("variables", Json::object());
  for (const auto &item : variables.items())
    put(run.settings, item.key(), item.value());
}

void readProcesses(RunRecord &run) {
  for (const Json &process : run.manifest.value("processes", Json::array())) {
    const Json &host = process.at("host");
    const std::vector<std::string> command = process.at("command");
    run.processes.push_back({process.at("from_step"), process.at("to_step"), process.at("started"),
                             fmt::format("{} ({})", shown(host.at("name")), shown(host.at("code"))),
                             fmt::to_string(fmt::join(command, " "))});
  }
}

void readManifest(RunRecord &run) {
  const Json &json = run.manifest;
  json.at("status").get_to(run.status);
  json.at("model").get_to(run.model);
  json.at("step").get_to(run.step);
  json.at("total_steps").get_to(run.totalSteps);
  json.at("skipped_steps").get_to(run.skippedSteps);
  json.at("seed").get_to(run.seed);
  json.at("timings").at("started").get_to(run.started);
  json.at("timings").at("seconds").get_to(run.seconds);
  json.at("source").at("name").get_to(run.sourceName);
  json.at("source").at("text").get_to(run.sourceText);
  run.error = json.value("error", "");
  run.directory = json.value("directory", "");
  if (!json.at("fingerprint").is_null())
    json.at("fingerprint").get_to(run.fingerprint);
  if (json.contains("recipe"))
    run.recipe = rt::recipeFromJson(json.at("recipe"));
  readSettings(run);
  readProcesses(run);
  json.at("data").at("files").get_to(run.dataFiles);
  flatten(json.at("identity"), "", run.identity.facts);
  flatten(json.at("data"), "", run.data);
  if (const auto start = valueOf(run.identity.facts, rt::Identity::kStart))
    run.data.emplace_back(rt::Identity::kStart, *start);
  if (const auto kernels = valueOf(run.identity.facts, rt::Identity::kKernels))
    put(run.settings, rt::Identity::kKernels, *kernels);
  flatten(json.at("versions"), "", run.versions);
  flatten(json.at("git"), "git", run.versions);
  flatten(json.at("host"), "", run.host);
  const Json metrics = json.value("metrics", Json::object());
  for (const auto &split : metrics.items())
    for (const auto &item : split.value().items())
      run.metrics.push_back({split.key() + " " + item.key(),
                             item.value().is_null() ? NAN : item.value().get<double>()});
}

bool hasManifest(const fs::path &folder) {
  std::error_code absent;
  return fs::is_regular_file(rt::RunFiles(folder).manifestFile(), absent);
}

fs::path locate(const std::string &name) {
  std::error_code absent;
  for (const fs::path &folder : {fs::path(name), rt::kRunsFolder / fs::path(name)})
    if (!name.empty() && fs::is_directory(folder, absent)) {
      // Drop the slash that a shell's completion leaves.
      return folder.has_filename() ? folder : folder.parent_path();
    }
  rt::fail("there is no folder `{}`, here or in {}; `voltaic runs list` shows the runs", name,
           rt::kRunsFolder);
}

std::vector<fs::path> runsBelow(const fs::path &root) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry &entry :
       fs::recursive_directory_iterator(root, fs::directory_options::skip_permission_denied))
    if (hasManifest(entry.path()))
      folders.push_back(entry.path());
  // Numbers sort by value, so that `width=64` comes before `width=128`.
  std::ranges::sort(folders, [](const fs::path &left, const fs::path &right) {
    return strverscmp(left.c_str(), right.c_str()) < 0;
  });
  return folders;
}

} // namespace

RunRecord::RunRecord(const fs::path &folder) : files(folder) {
  if (!hasManifest(folder))
    rt::fail("{0} is not a run, as it has no manifest.json; `voltaic runs list {0}` shows the runs "
             "below it",
             name());
  try {
    manifest = parseManifest(files.manifestFile());
    readManifest(*this);
  } catch (const Json::exception &fault) {
    const std::string_view cause = fault.what();
    rt::fail("{} is not a run's manifest: {}", files.manifestFile().string(),
             cause.substr(cause.find(' ') + 1));
  }
  if (status == "running" && !files.isInUse())
    manifest["status"] = status = "killed";
}

std::optional<std::string> RunRecord::setting(std::string_view settingName) const {
  return valueOf(settings, listedName(settingName));
}

std::vector<rt::LogLine> RunRecord::readLog() const {
  if (step == 0 && !complete() && !fs::exists(files.metricsFile()))
    return {};
  return rt::readMetricsLog(files.metricsFile());
}

std::string_view listedName(std::string_view name) {
  constexpr std::string_view kImplied = "train.";
  return name.substr(name.starts_with(kImplied) ? kImplied.size() : 0);
}

RunRecord openRun(const std::string &name) { return RunRecord(locate(name)); }

std::vector<RunRecord> trainsOf(const std::string &name) {
  std::vector<RunRecord> runs{openRun(name)};
  const rt::RunFiles first = runs.front().files;
  std::vector<int64_t> numbers = rt::numberedEntries(first.path(), "train-", "");
  std::ranges::sort(numbers);
  for (const int64_t number : numbers)
    if (const rt::RunFiles later(first.folderOfTrain(number - 1)); number > 1 && later.holdsRun())
      runs.emplace_back(later.path());
  return runs;
}

std::vector<RunRecord> findRuns(const std::vector<std::string> &names) {
  std::vector<fs::path> roots;
  std::ranges::transform(names, std::back_inserter(roots), locate);
  if (names.empty() && fs::exists(rt::kRunsFolder))
    roots.emplace_back(rt::kRunsFolder);

  std::vector<RunRecord> runs;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path &folder) {
    if (seen.insert(fs::canonical(folder)).second)
      runs.emplace_back(folder);
  };
  for (const fs::path &root : roots) {
    const std::vector<fs::path> below = runsBelow(root);
    if (hasManifest(root))
      add(root);
    else if (below.empty() && !names.empty())
      rt::fail("there is no run in or below {}", root.string());
    for (const fs::path &folder : below) {
      try {
        add(folder);
      } catch (const rt::Error &error) {
        rt::warn(fmt::format("{}; leaving it out", error.what()));
      }
    }
  }
  return runs;
}

std::vector<RunRecord> requireRuns(const std::vector<std::string> &names) {
  std::vector<RunRecord> runs = findRuns(names);
  if (runs.empty())
    rt::fail("found no run that can be read");
  return runs;
}

std::vector<std::string> varyingNames(const std::vector<RunRecord> &runs, Facts RunRecord::*facts) {
  std::vector<std::string> names;
  for (const RunRecord &run : runs)
    for (const auto &fact : run.*facts)
      addOnce(names, fact.first);
  std::erase_if(names, [&](const std::string &name) {
    return std::ranges::all_of(runs, [&](const RunRecord &run) {
      return valueOf(run.*facts, name) == valueOf(runs.front().*facts, name);
    });
  });
  return names;
}

std::vector<std::string> metricNames(const std::vector<RunRecord> &runs) {
  std::vector<std::string> names;
  for (const RunRecord &run : runs)
    for (const rt::Metric &metric : run.metrics)
      addOnce(names, metric.name);
  return names;
}

std::vector<std::string> shortNames(const std::vector<RunRecord> &runs) {
  std::vector<fs::path> paths;
  for (const RunRecord &run : runs)
    paths.push_back(fs::canonical(run.files.path()));
  fs::path common = paths.empty() ? fs::path() : paths.front().parent_path();
  for (const fs::path &path : paths)
    while (common.has_relative_path() && !path.string().starts_with(common.string() + "/"))
      common = common.parent_path();
  std::vector<std::string> names;
  for (const fs::path &path : paths)
    names.push_back(path.lexically_relative(common));
  return names;
}

std::optional<std::string> valueOf(const Facts &facts, std::string_view name) {
  const auto found = std::ranges::find(facts, name, &Facts::value_type::first);
  return found == facts.end() ? std::nullopt : std::optional(found->second);
}

std::optional<double> valueOf(const std::vector<rt::Metric> &metrics, std::string_view name) {
  const auto found = std::ranges::find(metrics, name, &rt::Metric::name);
  return found == metrics.end() ? std::nullopt : std::optional(found->value);
}

void addOnce(std::vector<std::string> &names, const std::string &name) {
  if (std::ranges::find(names, name) == names.end())
    names.push_back(name);
}

} // namespace voltaic::driver
