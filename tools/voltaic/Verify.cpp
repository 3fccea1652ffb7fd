#include "tools/voltaic/Verify.h"

#include "runtime/abi/Entries.h"
#include "runtime/formats/Formats.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"
#include "runtime/train/Replay.h"
#include "runtime/weights/Encoding.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Lineage.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/runs/RunRecord.h"
#include "tools/voltaic/runs/TextTable.h"

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

/// Finds the data of a run that may have moved, or be verified from another directory.
class DataFinder : public IdleHost {
public:
  DataFinder(const RunRecord &run, fs::path dataFolder)
      : run(run), dataFolder(std::move(dataFolder)) {}

  std::vector<std::string> describe(schema::DatasetT &dataset,
                                    const frontend::DatasetHints &hints) override {
    schema::forEachPath(dataset, [&](std::string &path) {
      path = find(path, dataset);
      wasAsked = true;
    });
    IdleHost::describe(dataset, hints);
    if (rt::beganUnderFirstRelease(run.files) ||
        (run.recipe->statement > 1 &&
         rt::beganUnderFirstRelease(rt::RunFiles(fs::absolute(run.files.path()).parent_path()))))
      rt::chooseAxesByRank(dataset);
    // The run has shown the warnings.
    return {};
  }

  /// The file may have gone or changed since, so the run's record of it counts.
  std::optional<schema::EncodingT> encodingIn(const std::string &, size_t index) override {
    const std::vector<std::string> &texts = run.recipe->loaded;
    return rt::encodingFromText(index < texts.size() ? texts[index] : "", run.files.manifestFile())
        .value_or(schema::EncodingT());
  }

  /// Whether the script names any file or folder of data.
  bool wasAsked = false;

private:
  fs::path find(const fs::path &path, const schema::DatasetT &dataset) const {
    for (const fs::path &candidate : dataFolder.empty() ? usualPlaces(path) : givenPlaces(path))
      if (std::error_code absent; fs::exists(candidate, absent))
        return candidate;
    // A named set may be fetched into a folder that does not exist yet.
    if (!dataset.named.empty())
      return dataFolder.empty() ? path : dataFolder;
    if (!dataFolder.empty())
      rt::fail("there is no `{}` in {}", path.filename().string(), dataFolder.string());
    rt::fail("cannot find `{}`; name the folder that holds it with `--data`",
             path.filename().string());
  }

  /// As from here, and then as from where the run was trained.
  std::vector<fs::path> usualPlaces(const fs::path &path) const {
    // The compiler has joined a path that it could not find to the working directory.
    const fs::path written = path.lexically_relative(fs::current_path());
    const fs::path scriptFolder = (run.directory / run.sourceName).parent_path();
    std::vector<fs::path> places{path, scriptFolder / written};
    for (const auto &file : run.recipe->imports)
      places.push_back((scriptFolder / file->name).parent_path() / written);
    places.push_back(run.directory / written);
    return places;
  }

  /// Each tail of the path in `dataFolder`, the longest first: `train/x.npy` is not `test/x.npy`.
  std::vector<fs::path> givenPlaces(const fs::path &path) const {
    std::vector<fs::path> places;
    fs::path tail;
    for (fs::path head = path.lexically_normal(); head.has_relative_path();
         head = head.parent_path()) {
      tail = tail.empty() ? head.filename() : head.filename() / tail;
      places.insert(places.begin(), dataFolder / tail);
    }
    return places;
  }

  const RunRecord &run;
  fs::path dataFolder;
};

const LoweredProgram &recordedTrain(const Session &session, const RunRecord &run) {
  for (const auto &lowered : session.script().programs)
    if (lowered->program.training && lowered->trainIndex + 1 == run.recipe->statement)
      return *lowered;
  rt::fail("the source in {} has no `train` number {}", run.files.manifestFile().string(),
           run.recipe->statement);
}

/// Follows a script up to one `train` statement, and does nothing.
class LineageFinder : public IdleHost {
public:
  explicit LineageFinder(int64_t trainIndex) : trainIndex(trainIndex) {}

  void train(const LoweredProgram &lowered) override {
    if (lowered.trainIndex == trainIndex)
      sources = lineage.sourcesOf(lowered);
    lineage.train(lowered);
  }
  void save(const LoweredProgram &lowered, const std::string &path) override {
    lineage.save(lowered, path);
  }
  void load(const LoweredProgram &lowered, const std::string &path) override {
    lineage.load(lowered, path);
  }

  Lineage::Sources sources;

private:
  int64_t trainIndex;
  Lineage lineage;
};

/// A starting weight that should be the result of an earlier `train`, and is not.
std::optional<rt::Difference> findBrokenLink(const RunRecord &run, Session &session) {
  const rt::RunFiles first(fs::absolute(run.files.path()).parent_path());
  // The folder of a later `train` can be verified alone.
  if (run.recipe->statement == 1 || !first.holdsRun())
    return std::nullopt;
  LineageFinder finder(run.recipe->statement - 1);
  lang::Diagnostics unshown;
  session.script().run(finder, unshown);

  std::map<fs::path, rt::Weights> files;
  const auto wordsOf = [&](const fs::path &file, const std::string &name) {
    const auto [entry, isNew] = files.try_emplace(file);
    if (isNew && fs::exists(file))
      entry->second = rt::readSafetensors(file);
    const auto found = std::ranges::find(entry->second, name, &rt::Tensor::name);
    return found == entry->second.end() ? nullptr : &found->words;
  };
  for (const auto &[name, source] : finder.sources) {
    const fs::path earlier = rt::RunFiles(first.folderOfTrain(source.trainIndex)).weightsFile();
    const auto *started = wordsOf(run.files.startFile(), name);
    const auto *ended = wordsOf(earlier, source.name);
    if (!started || !ended || *started != *ended)
      return rt::Difference{0, name,
                            fmt::format("`{}` in {} is not the result of the `train` before, in {}",
                                        name, run.files.startFile().string(),
                                        fs::proximate(earlier).string())};
  }
  return std::nullopt;
}

/// They decide nothing, and another version may word them otherwise, but `runs` shows them.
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

/// Short batches have entries only where the data has them and `drop_last` is off.
std::string hashOfFullBatches(const LoweredProgram &lowered) {
  return pipeline::hashGraph(*lowered.graph, pipeline::HashScope::BitsOfFullBatches);
}

rt::ReplayResult replay(const RunRecord &run, const VerifyOptions &options,
                        const Placement &placement) {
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

  Session session(run.sourceName, run.sourceText, *run.recipe, run.seed);
  DataFinder finder(run, options.dataFolder);
  if (!session.evaluate(finder)) {
    session.report();
    rt::fail("the source that {} records cannot be compiled", run.name());
  }
  if (!options.dataFolder.empty() && !finder.wasAsked)
    rt::fail<rt::UsageError>("the script of {} names no data file for `--data` to find; named sets "
                             "are looked for in $VOLTAIC_DATA",
                             run.name());
  const bool hasStart = !run.identity.valueOf(rt::Identity::kStart).empty();
  const LoweredProgram lowered =
      withMasks(recordedTrain(session, run),
                hasStart ? rt::readSafetensors(run.files.startFile()) : rt::Weights());
  const schema::ProgramT program = rt::withRecordedDefaults(lowered.program, run.files, run.files);
  if (!recorded.isOfOtherRelease)
    warnOfFalseSettings(run, program);
  rt::ReplayResult result = rt::replay(
      compileCached(lowered, {"native", placement.cudaArchitecture}, options.quiet), program,
      recorded, {options.fromStep, options.threads, placement.device, options.quiet});
  if (std::optional<rt::Difference> difference = findBrokenLink(run, session))
    result.differences = {std::move(*difference)};
  return result;
}

/// An error in the replay of another release's run may be a correction, so it names that release.
rt::ReplayResult replayNamingRelease(const RunRecord &run, const VerifyOptions &options,
                                     const Placement &placement) {
  try {
    return replay(run, options, placement);
  } catch (const rt::UsageError &) {
    throw;
  } catch (const rt::Error &error) {
    if (const auto other = findOtherRelease(run, 0))
      rt::fail("{}. Unless that can be mended, note that {}", error.what(), adviceOn(run, *other));
    throw;
  }
}

std::optional<OtherRelease> neededRelease(const RunRecord &run, const rt::ReplayResult &result) {
  return result.differences.empty() ? std::nullopt : findOtherRelease(run, result.firstStep);
}

Json toJson(const RunRecord &run, const rt::ReplayResult &result) {
  const std::optional<OtherRelease> needed = neededRelease(run, result);
  Json differences = Json::array();
  for (const rt::Difference &difference : result.differences)
    differences.push_back({{"step", difference.step},
                           {"tensor", difference.tensor.empty() ? Json() : Json(difference.tensor)},
                           {"description", difference.description}});
  return {{"run", run.name()},
          {"result", differences.empty() ? "identical" : "different"},
          {"from_step", result.firstStep},
          {"to_step", result.lastStep},
          {"lines", result.lines},
          {"checkpoints", result.checkpoints},
          {"differences", differences},
          {"needs_release", needed ? Json(needed->name) : Json()}};
}

void report(const RunRecord &run, const rt::ReplayResult &result, const VerifyOptions &options) {
  if (options.json)
    return printJson(toJson(run, result));
  for (const rt::Difference &difference : result.differences)
    printLine(fmt::format("different at step {}: {}", difference.step, difference.description));
  if (const auto needed = neededRelease(run, result))
    printLine(adviceOn(run, *needed));
  if (result.differences.empty() && !options.quiet)
    fmt::print(stderr, "compared {} of metrics, {}{}\n", counted(result.lines, "line"),
               counted(result.checkpoints, "checkpoint"),
               run.complete() ? " and the final weights" : "");
}

} // namespace

bool recordsSameProgram(const fs::path &folder, const LoweredProgram &lowered) {
  const RunRecord run(folder);
  if (!run.recipe)
    return false;
  Session session(run.sourceName, run.sourceText, *run.recipe, run.seed);
  DataFinder finder(run, {});
  return !session.evaluate(finder) ||
         hashOfFullBatches(recordedTrain(session, run)) == hashOfFullBatches(lowered);
}

int verify(const VerifyOptions &options) {
  const std::vector<RunRecord> runs = trainsOf(options.run);
  const Placement placement = place(options.device.value_or(schema::Device::Cpu));
  if (!placement.choice.empty() && !options.quiet)
    fmt::print(stderr, "{}\n", placement.choice);

  VerifyOptions remaining = options;
  for (const RunRecord &run : runs) {
    const rt::ReplayResult result = replayNamingRelease(run, remaining, placement);
    if (result.differences.empty() && result.lines + result.checkpoints == 0)
      rt::fail("{} has recorded nothing to compare", run.name());
    report(run, result, options);
    if (!result.differences.empty())
      return kFailure;
    remaining.fromStep = 0;
  }
  if (!options.json)
    printLine("identical");
  return kSuccess;
}

} // namespace voltaic::driver
