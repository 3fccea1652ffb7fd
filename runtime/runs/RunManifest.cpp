#include "runtime/runs/RunManifest.h"

#include "runtime/runs/Recipe.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <fmt/chrono.h>
#include <sys/utsname.h>

#include <fstream>
#include <map>

namespace voltaic::rt {
namespace {

std::string utcNow() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

Json toJson(const Facts &facts) {
  Json json = Json::object();
  for (const auto &[name, value] : facts)
    json[name] = value;
  return json;
}

Json describeSettings(const schema::ProgramT &program) {
  Json settings = Json::object();
  for (const auto &setting : program.settings)
    settings[setting->name] = {{"value", setting->value}, {"origin", setting->origin}};
  return settings;
}

Json describeData(const schema::DatasetT &dataset, const Data &data, const Identity &identity) {
  Json files = Json::array();
  schema::forEachPath(dataset, [&](const std::string &file) { files.push_back(file); });
  return {{"name", dataset.name},
          {"files", files},
          {"sha256", identity.valueOf(Identity::kData)},
          {"rows",
           {{"train", data.train.size()}, {"val", data.val.size()}, {"test", data.test.size()}}}};
}

/// The path is relative to the working directory, so that it survives moving the project.
std::string placeOf(const std::string &sourceName) {
  std::error_code ignored;
  return std::filesystem::proximate(sourceName, ignored);
}

/// The texts and overrides from which a program's code follows.
Json sourcesOfCode(const Json &text, const Json &recipe) {
  Json sources = Json::array({text});
  for (const Json &file : recipe.value("imports", Json::array()))
    sources.push_back(file.at("text"));
  std::map<std::string, std::string> overrides;
  const Json given = recipe.value("overrides", Json::object());
  for (const auto &item : given.items())
    if (const std::string &name = item.key();
        name != "train.epochs" && name != "train.steps" && name != "train.device" &&
        !(name.starts_with("train.") && name.ends_with("_every")))
      overrides[name] = item.value();
  sources.push_back(overrides);
  return sources;
}

/// Returns null if the kernel does not name the processor, as on most ARM machines.
Json processorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);)
    if (line.starts_with("model name"))
      return trim(std::string_view(line).substr(line.find(':') + 1));
  return nullptr;
}

/// Hides the command of `--on-metrics`, since it may hold a password and manifests get shared.
Json commandLine() {
  const std::string listens = "--on-metrics";
  Json words = Json::array();
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) {
    if (word.starts_with(listens + "="))
      word = listens + "=...";
    words.push_back(!words.empty() && words.back() == listens ? "..." : word);
  }
  return words;
}

Json describeHost(const Device &device) {
  utsname system{};
  uname(&system);
  Json host = {{"name", system.nodename},
               {"system", fmt::format("{} {}", system.sysname, system.release)},
               {"machine", system.machine},
               {"processor", processorName()},
               {"device", device.info().backend},
               {"code", device.info().target}};
  if (const DeviceInfo &info = device.info(); info.isHost())
    host["threads"] = info.threads;
  else
    host.update({{"gpu", info.name}, {"driver_" + info.backend, info.driverVersion}});
  return host;
}

/// The working directory's commit, or null outside a repository.
Json describeGit() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  std::FILE *git = popen("git --no-optional-locks status --porcelain=v2 --branch "
                         "--untracked-files=no 2>/dev/null",
                         "re");
  if (!git)
    return nullptr;
  constexpr std::string_view kCommit = "# branch.oid ";
  std::string commit;
  bool dirty = false;
  for (char buffer[4096]; std::fgets(buffer, sizeof buffer, git);) {
    const std::string_view line = buffer;
    if (line.starts_with(kCommit))
      commit = line.substr(kCommit.size(), line.size() - kCommit.size() - 1);
    dirty |= !line.starts_with('#');
  }
  return pclose(git) == 0 ? Json{{"commit", commit}, {"dirty", dirty}} : Json();
}

/// Says where and how this process runs.
Json describeProcess(const Device &device) {
  std::error_code unknown;
  return {{"command", commandLine()},
          {"directory", std::filesystem::current_path(unknown).string()},
          {"versions",
           {{"compiler", device.artifact().manifest().compiler_version},
            {"runtime", VOLTAIC_VERSION},
            {"abi", VOLTAIC_ABI_VERSION},
            {"numerics", device.artifact().numericsVersion()}}},
          {"host", describeHost(device)},
          {"git", describeGit()}};
}

} // namespace

void RunManifest::readEarlier(const Json &earlier) {
  earlier.at("format_version").get_to(earlierVersion);
  Identity identity;
  for (const auto &item : earlier.at("identity").items())
    identity.facts.emplace_back(item.key(), item.value().get<std::string>());
  for (const auto &item : earlier.at("settings").items())
    identity.settings.emplace_back(item.key(), item.value().at("value").get<std::string>());
  earlier.at("step").get_to(earlierStep);
  earlier.at("timings").at("started").get_to(started);
  earlier.at("timings").at("seconds").get_to(earlierSeconds);
  earlier.at("source").at("name").get_to(earlierSource);
  earlier.at("versions").at("compiler").get_to(identity.release);
  earlierSourcesOfCode =
      sourcesOfCode(earlier.at("source").at("text"), earlier.value("recipe", Json::object()));
  earlierProcesses = earlier.value("processes", Json::array_t());
  earlierIdentity = std::move(identity);
}

RunManifest::RunManifest(std::filesystem::path path) : file(std::move(path)), started(utcNow()) {
  if (!std::filesystem::exists(file))
    return;
  try {
    readEarlier(parseJson(readFile(file)));
  } catch (const Json::exception &) {
    // A damaged manifest is no error, since a checkpoint is enough to resume from.
    earlierIdentity.reset();
  }
}

bool RunManifest::isOfOtherScript(const std::string &sourceName) const {
  return earlierIdentity && earlierSource != placeOf(sourceName);
}

bool RunManifest::hasSourceOf(const schema::ProgramT &program) const {
  return earlierSourcesOfCode ==
         sourcesOfCode(program.source_text,
                       program.recipe ? recipeToJson(*program.recipe) : Json::object());
}

void RunManifest::requireKnownVersion() const {
  if (earlierVersion != kVersion)
    fail("{} has format version {}, but this runtime writes version {}", file.string(),
         earlierVersion, kVersion);
}

void RunManifest::setAsideIfDamaged() {
  if (earlierIdentity || !std::filesystem::exists(file))
    return;
  const std::string kept = file.string() + ".damaged";
  std::filesystem::rename(file, kept);
  warn(fmt::format("{} is damaged, and is kept as {}; the new one lacks the earlier processes",
                   file.string(), kept));
}

void RunManifest::describe(const Device &device, const schema::ProgramT &program,
                           const Identity &identity, const Data &data, int64_t totalSteps) {
  json = {
      {"format_version", kVersion},
      {"status", nullptr},
      {"fingerprint", nullptr},
      {"step", 0},
      {"total_steps", totalSteps},
      {"skipped_steps", 0},
      {"metrics", Json::object()},
      {"reproducible", identity.valueOf(Identity::kKernels).empty()},
      {"precision", schema::snakeCase(schema::EnumNamePrecision(program.training->precision))},
      {"seed", program.training->seed},
      {"model", program.model},
      {"source", {{"name", placeOf(program.source_name)}, {"text", program.source_text}}},
      {"settings", describeSettings(program)},
      {"variables", toJson(variablesOf(program))},
      {"data", describeData(*program.dataset, data, identity)},
      {"identity", toJson(identity.facts)},
  };
  if (program.recipe)
    json["recipe"] = recipeToJson(*program.recipe);
  process = describeProcess(device);
  json.update(process);
  process["started"] = utcNow();
}

void RunManifest::write(std::string_view status, int64_t step, std::string_view fingerprint,
                        std::string_view error) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - opened;
  json["status"] = status;
  json["fingerprint"] = fingerprint.empty() ? Json() : Json(fingerprint);
  json["step"] = step;
  json["timings"] = {
      {"started", started}, {"updated", utcNow()}, {"seconds", earlierSeconds + elapsed.count()}};
  if (!error.empty())
    json["error"] = error;

  process.emplace("from_step", step);
  process["to_step"] = step;
  json["processes"] = earlierProcesses;
  if (step > process["from_step"] || earlierProcesses.empty())
    json["processes"].push_back(process);
  writeFile(file, toText(json, 2) + "\n");
}

} // namespace voltaic::rt
