#include "runtime/runs/RunManifest.h"

#include "runtime/runs/Provenance.h"
#include "runtime/runs/Recipe.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"

#include <fmt/chrono.h>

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
