#include "tools/voltaic/Verify.h"

#include "runtime/support/Console.h"
#include "runtime/train/Replay.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/runs/RunRecord.h"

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
    // The run has shown the warnings.
    return {};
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
  const rt::RecordedRun recorded{run.files,      run.identity,    run.readLog(), run.step,
                                 run.complete(), run.fingerprint, run.metrics};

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
  const LoweredProgram &lowered = recordedTrain(session, run);
  return rt::replay(compileCached(lowered, {"native", placement.cudaArchitecture}, options.quiet),
                    lowered.program, recorded,
                    {options.fromStep, options.threads, placement.device, options.quiet});
}

/// The run, and those of its script's later `train` statements.
std::vector<RunRecord> trainsOf(const std::string &name) {
  std::vector<RunRecord> runs{openRun(name)};
  const rt::RunFiles first = runs.front().files;
  const std::vector<int64_t> numbers = rt::numberedEntries(first.path(), "train-", "");
  for (const int64_t number : llvm::reverse(numbers))
    if (const rt::RunFiles later(first.folderOfTrain(number - 1)); number > 1 && later.holdsRun())
      runs.emplace_back(later.path());
  return runs;
}

Json toJson(const RunRecord &run, const rt::ReplayResult &result) {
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
          {"differences", differences}};
}

void report(const RunRecord &run, const rt::ReplayResult &result, const VerifyOptions &options) {
  if (options.json)
    return printJson(toJson(run, result));
  for (const rt::Difference &difference : result.differences)
    printLine(fmt::format("different at step {}: {}", difference.step, difference.description));
  if (result.differences.empty() && !options.quiet)
    fmt::print(stderr, "compared {} of metrics, {}{}\n", counted(result.lines, "line"),
               counted(result.checkpoints, "checkpoint"),
               run.complete() ? " and the final weights" : "");
}

} // namespace

int verify(const VerifyOptions &options) {
  const std::vector<RunRecord> runs = trainsOf(options.run);
  const Placement placement = place(options.device.value_or(schema::Device::Cpu));
  if (!placement.choice.empty() && !options.quiet)
    fmt::print(stderr, "{}\n", placement.choice);

  VerifyOptions remaining = options;
  for (const RunRecord &run : runs) {
    const rt::ReplayResult result = replay(run, remaining, placement);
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
