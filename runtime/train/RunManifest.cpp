#include "runtime/train/RunManifest.h"

#include "runtime/core/File.h"
#include "runtime/cuda/GpuBackend.h"
#include "runtime/support/Json.h"

#include <fmt/chrono.h>
#include <sys/utsname.h>

#include <algorithm>

namespace voltaic::rt {
namespace {

constexpr int kVersion = 1;

std::string utcNow() { return fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))); }

Json describeHost(const Executor &executor, int threads) {
  utsname system{};
  uname(&system);
  Json host = {{"name", system.nodename},
               {"system", fmt::format("{} {}", system.sysname, system.release)},
               {"machine", system.machine},
               {"device", executor.gpu() ? "cuda" : "cpu"}};
  if (!executor.gpu()) {
    host.update({{"code", executor.artifact().variant().name}, {"threads", threads}});
    return host;
  }
  const cuda::Gpu &gpu = executor.gpu()->context().gpu();
  host.update({{"code", fmt::format("sm_{}", executor.artifact().manifest().gpu->architecture)},
               {"gpu", gpu.name},
               {"driver_cuda", cuda::showCudaVersion(gpu.driverVersion)}});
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

Json describeSettings(const schema::ProgramT &program) {
  Json settings = Json::object();
  for (const auto &setting : program.settings)
    settings[setting->name] = {{"value", setting->value}, {"origin", setting->origin}};
  return settings;
}

Json describeData(const schema::DatasetT &dataset, const Data &data, const Identity &identity) {
  const auto hash = std::ranges::find(identity.facts, Identity::kData, &Facts::value_type::first);
  Json files = Json::array();
  schema::forEachPath(dataset, [&](const std::string &file) { files.push_back(file); });
  return {{"name", dataset.name},
          {"files", files},
          {"sha256", hash->second},
          {"rows",
           {{"train", data.train.size()}, {"val", data.val.size()}, {"test", data.test.size()}}}};
}

/// From the working directory, so that it stays the same when a project is moved.
std::string placeOf(const std::string &sourceName) {
  std::error_code ignored;
  return std::filesystem::proximate(sourceName, ignored);
}

} // namespace

struct RunManifest::Content {
  std::filesystem::path file;
  Json json;
  std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();

  std::optional<Identity> earlierIdentity;
  int64_t earlierStep = 0;
  std::string earlierSource;
  std::string started = utcNow();
  double earlierSeconds = 0;

  void readEarlier(const Json &earlier) {
    Identity identity;
    for (const auto &item : earlier.at("identity").items())
      identity.facts.emplace_back(item.key(), item.value().get<std::string>());
    for (const auto &item : earlier.at("settings").items())
      identity.settings.emplace_back(item.key(), item.value().at("value").get<std::string>());
    earlier.at("step").get_to(earlierStep);
    earlier.at("timings").at("started").get_to(started);
    earlier.at("timings").at("seconds").get_to(earlierSeconds);
    earlier.at("source").at("name").get_to(earlierSource);
    earlierIdentity = std::move(identity);
  }
};

RunManifest::RunManifest(std::filesystem::path file) : content(std::make_unique<Content>()) {
  content->file = std::move(file);
  if (!std::filesystem::exists(content->file))
    return;
  try {
    content->readEarlier(Json::parse(readFile(content->file)));
  } catch (const Json::exception &) {
    // A checkpoint is enough to resume from.
    content->earlierIdentity.reset();
  }
}

RunManifest::~RunManifest() = default;

std::optional<Identity> RunManifest::earlierIdentity() const { return content->earlierIdentity; }

int64_t RunManifest::earlierStep() const { return content->earlierStep; }

bool RunManifest::isOfOtherScript(const std::string &sourceName) const {
  return content->earlierIdentity && content->earlierSource != placeOf(sourceName);
}

void RunManifest::describe(const Executor &executor, const schema::ProgramT &program,
                           const Identity &identity, const Data &data, int64_t totalSteps,
                           int threads) {
  Json facts = Json::object();
  for (const auto &[name, value] : identity.facts)
    facts[name] = value;
  content->json = {
      {"format_version", kVersion},
      {"status", nullptr},
      {"fingerprint", nullptr},
      {"step", 0},
      {"total_steps", totalSteps},
      {"seed", program.training->seed},
      {"model", program.model},
      {"source", {{"name", placeOf(program.source_name)}, {"text", program.source_text}}},
      {"settings", describeSettings(program)},
      {"data", describeData(*program.dataset, data, identity)},
      {"identity", facts},
      {"versions",
       {{"compiler", executor.artifact().manifest().compiler_version},
        {"runtime", VOLTAIC_VERSION},
        {"abi", VOLTAIC_ABI_VERSION},
        {"numerics", VOLTAIC_NUMERICS_VERSION}}},
      {"host", describeHost(executor, threads)},
      {"git", describeGit()},
  };
}

void RunManifest::write(std::string_view status, int64_t step, std::string_view fingerprint,
                        std::string_view error) {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - content->opened;
  Json &json = content->json;
  json["status"] = status;
  json["fingerprint"] = fingerprint.empty() ? Json() : Json(fingerprint);
  json["step"] = step;
  json["timings"] = {{"started", content->started},
                     {"updated", utcNow()},
                     {"seconds", content->earlierSeconds + elapsed.count()}};
  if (!error.empty())
    json["error"] = error;
  writeFile(content->file, toText(json, 2) + "\n");
}

} // namespace voltaic::rt
