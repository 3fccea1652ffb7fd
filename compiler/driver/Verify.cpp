#include "compiler/driver/Verify.h"

#include "compiler/driver/compile/Specialize.h"
#include "compiler/driver/script/Queries.h"
#include "compiler/driver/script/RecordedScript.h"
#include "compiler/driver/support/Text.h"
#include "runtime/formats/Formats.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"

namespace voltaic::driver {
namespace {

/// Finds a starting weight that should be the result of an earlier `train`, and is not.
std::optional<rt::Difference> findBrokenLink(const RunRecord &run, const frontend::Script &script) {
  const rt::RunFiles first(fs::absolute(run.files.path()).parent_path());
  // The folder of a later `train` can be verified alone.
  if (run.recipe->statement == 1 || !first.holdsRun())
    return std::nullopt;
  std::map<fs::path, rt::Weights> files;
  const auto bytesOf = [&](const fs::path &file, const std::string &name) {
    const auto [entry, isNew] = files.try_emplace(file);
    if (isNew && fs::exists(file))
      entry->second = rt::readSafetensors(file);
    const auto found = std::ranges::find(entry->second, name, &rt::Tensor::name);
    return found == entry->second.end() ? nullptr : &found->bytes;
  };
  for (const auto &[name, source] : inheritedWeights(script, run.recipe->statement - 1)) {
    const fs::path earlier = rt::RunFiles(first.folderOfTrain(source.trainIndex)).weightsFile();
    const auto *started = bytesOf(run.files.startFile(), name);
    const auto *ended = bytesOf(earlier, source.name);
    if (!started || !ended || *started != *ended)
      return rt::Difference{0, name,
                            fmt::format("`{}` in {} is not the result of the `train` before, in {}",
                                        name, run.files.startFile().string(),
                                        fs::proximate(earlier).string())};
  }
  return std::nullopt;
}

/// The settings that a manifest shows decide no bit, and another version may word them otherwise.
/// A wrong one therefore gets only a warning, which matters because `voltaic runs` shows them.
void warnOfFalseSettings(const RunRecord &run, const schema::ProgramT &program) {
  Facts truths = rt::variablesOf(program);
  for (const auto *settings : {&program.settings, &run.recipe->overrides})
    for (const auto &setting : *settings)
      truths.emplace_back(listedName(setting->name), setting->value);
  for (const auto &[name, shown] : run.settings) {
    const auto agrees = [&](const Facts::value_type &truth) {
      const auto number = rt::parseNumber<double>(shown);
      return truth.first == name &&
             (truth.second == shown || (number && number == rt::parseNumber<double>(truth.second)));
    };
    if (const auto truth = valueOf(truths, name); truth && std::ranges::none_of(truths, agrees))
      rt::warn(fmt::format("{} shows `{}` as {}, but its source gives {}",
                           run.files.manifestFile().string(), name, rt::excerpt(shown),
                           rt::excerpt(*truth)));
  }
}

/// The latest stretch of a run that another release compiled or ran.
struct OtherRelease {
  std::string name;
  int64_t lastStep = 0;
};

std::optional<OtherRelease> findOtherRelease(const RunRecord &run, int64_t fromStep) {
  std::optional<OtherRelease> found;
  for (const Json &process : run.manifest.value("processes", Json::array()))
    for (const char *part : {"/versions/runtime", "/versions/compiler"})
      if (const Json release = process.value(Json::json_pointer(part), Json());
          release.is_string() && release != VOLTAIC_VERSION &&
          (fromStep == 0 || process.at("to_step") > fromStep))
        found = {printable(release.get<std::string>()), process.at("to_step")};
  return found;
}

std::string adviceOn(const RunRecord &run, const OtherRelease &other) {
  const bool wentOn = other.lastStep < run.step;
  return fmt::format(
      "{} was trained by release {}{}, and {} has corrected results since, as its CHANGELOG.md "
      "says; verifying {} needs release {}{}",
      run.name(), other.name, wentOn ? fmt::format(" up to step {}", other.lastStep) : "",
      VOLTAIC_VERSION, wentOn ? "those steps" : "it", other.name,
      wentOn ? ", and `--from-step` with a later checkpoint verifies the rest" : "");
}

rt::ReplayResult replay(const RunRecord &run, const VerifyOptions &options,
                        const Placement &placement, const Log &log) try {
  if (!run.recipe)
    rt::fail("{} does not record the imports and overrides of its source, so it cannot be "
             "compiled again",
             run.files.manifestFile().string());
  if (!run.identity.valueOf(rt::Identity::kKernels).empty())
    rt::fail("{} was trained with `--kernels onednn`, which does not promise the same bits",
             run.name());
  if (run.files.isInUse())
    rt::fail("a process is training in {}; verify it when that has ended, or verify a copy",
             run.name());
  const rt::RecordedRun recorded{run.files,        run.identity,
                                 run.readLog(),    run.step,
                                 run.complete(),   run.fingerprint,
                                 run.metrics,      run.totalSteps,
                                 run.skippedSteps, findOtherRelease(run, 0).has_value()};

  RecordedScript script(run, options.dataFolder);
  if (script.unit.diagnostics().hasErrors()) {
    script.unit.report(log);
    rt::fail("the source that {} records cannot be compiled", run.name());
  }
  if (!options.dataFolder.empty() && !script.namesData)
    rt::fail<rt::UsageError>("the script of {} names no data file for `--data` to find; named sets "
                             "are looked for in $VOLTAIC_DATA",
                             run.name());
  const bool hasStart = !run.identity.valueOf(rt::Identity::kStart).empty();
  const LoweredProgram lowered =
      withMasks(script.trainedProgram(),
                hasStart ? rt::readSafetensors(run.files.startFile()) : rt::Weights());
  const schema::ProgramT program = rt::withRecordedDefaults(lowered.program, run.files, run.files);
  if (!recorded.isOfOtherRelease)
    warnOfFalseSettings(run, program);
  rt::ReplayResult result =
      rt::replay(compileToRun(lowered, {}, placement, log), program, recorded,
                 {options.fromStep, options.threads, placement.device, log.quiet});
  if (std::optional<rt::Difference> difference = findBrokenLink(run, script.unit.script()))
    result.differences = {std::move(*difference)};
  return result;
} catch (const rt::UsageError &) {
  throw;
} catch (const rt::Error &error) {
  // The replay of another release's run may fail because of a correction since then.
  if (const auto other = findOtherRelease(run, 0))
    rt::fail("{}. Unless that can be mended, note that {}", error.what(), adviceOn(run, *other));
  throw;
}

} // namespace

bool verifyRun(const VerifyOptions &options, llvm::function_ref<void(const Verification &)> handle,
               const Log &log) {
  const std::vector<RunRecord> runs = trainsOf(options.run);
  const Placement placement = place(options.device.value_or(schema::Device::Cpu));
  if (!placement.choice.empty())
    log.progress("{}", placement.choice);

  VerifyOptions remaining = options;
  for (const RunRecord &run : runs) {
    Verification verified{replay(run, remaining, placement, log), run.name(), run.complete()};
    const bool isIdentical = verified.differences.empty();
    if (isIdentical && verified.lines + verified.checkpoints == 0)
      rt::fail("{} has recorded nothing to compare", run.name());
    if (const auto other = isIdentical ? std::nullopt : findOtherRelease(run, verified.firstStep)) {
      verified.neededRelease = other->name;
      verified.advice = adviceOn(run, *other);
    }
    handle(verified);
    if (!isIdentical)
      return false;
    remaining.fromStep = 0;
  }
  return true;
}

} // namespace voltaic::driver
