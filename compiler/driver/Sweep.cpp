#include "compiler/driver/Sweep.h"

#include "compiler/driver/script/DryRun.h"
#include "compiler/driver/support/Text.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/File.h"
#include "runtime/support/FolderLock.h"
#include "runtime/support/Json.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

using rt::Json;

constexpr int kSweepVersion = 1;

/// Two sweeps are the same if these agree. Their values may differ, as each has its own folder.
struct SweepIdentity {
  std::string script;
  std::vector<std::string> names;

  bool operator==(const SweepIdentity &) const = default;
};

std::optional<SweepIdentity> readIdentity(const fs::path &folder) {
  const fs::path file = rt::RunFiles(folder).sweepFile();
  if (!fs::exists(file))
    return std::nullopt;
  try {
    const Json json = Json::parse(rt::readFile(file));
    if (const int version = json.at("format_version"); version != kSweepVersion)
      rt::fail("{} has format version {}, but this program reads version {}", file.string(),
               version, kSweepVersion);
    return SweepIdentity{json.at("script"), json.at("names")};
  } catch (const Json::exception &) {
    rt::fail("{} is damaged; remove it, and resume with `--run-dir {}`", file.string(),
             folder.string());
  }
}

fs::path chooseFolder(const SweepIdentity &identity, const ScriptOptions &options) {
  if (!options.runDir.empty())
    return options.runDir;
  const std::string stem = fs::path(identity.script).stem().string() + "-sweep";
  if (options.resume) {
    for (const fs::path &folder : rt::numberedRunFolders(stem))
      if (readIdentity(folder) == identity)
        return folder;
    rt::warn(fmt::format("{} has no such sweep to resume, so a new one starts", rt::kRunsFolder));
  }
  return rt::claimRunFolder(stem);
}

void openFolder(const rt::RunFiles &files, const SweepIdentity &identity,
                const ScriptOptions &options) {
  const std::string name = files.path().string();
  if (files.holdsRun())
    rt::fail("{} holds a run, not a sweep; choose another --run-dir", name);
  if (const std::optional<SweepIdentity> earlier = readIdentity(files.path())) {
    if (!options.resume)
      rt::fail("{} already holds a sweep; continue it with --resume, or choose another --run-dir",
               name);
    if (earlier->names != identity.names)
      rt::fail("cannot resume {}: it sweeps `{}`, in that order", name,
               fmt::join(earlier->names, "`, `"));
  }
  const Json json = {
      {"format_version", kSweepVersion}, {"script", identity.script}, {"names", identity.names}};
  rt::writeFile(files.sweepFile(), rt::toText(json, 2) + "\n");
}

/// Makes a dry run, so that a mistake in the last point shows before all the others have trained.
void checkSweepPoint(const fs::path &script, const SweepPoint &point, const Log &log) {
  CompilationUnit unit(script, point.options);
  if (unit.evaluate())
    dryRun(unit);
  if (unit.diagnostics().hasErrors()) {
    unit.report(log);
    rt::fail("that is with {}, so no run of the sweep has started", point.label);
  }
  if (!unit.trains())
    rt::fail<rt::UsageError>("`{}` trains nothing with {}, so there is nothing to sweep",
                             script.string(), point.label);
}

} // namespace

void runSweep(const Sweep &sweep, const ScriptOptions &options, const ResultHandler &handle,
              llvm::function_ref<void(size_t)> onStart, const Log &log) {
  for (const SweepPoint &point : sweep.points)
    checkSweepPoint(sweep.script, point, log);
  if (options.device)
    place(*options.device);

  const SweepIdentity identity{fs::proximate(sweep.script), sweep.names};
  const fs::path folder = rt::makeFolder(chooseFolder(identity, options));
  // Each run's own lock ends with its training, before the script has written its outputs.
  rt::FolderLock lock(folder);
  if (!lock.take(std::chrono::seconds(1)))
    rt::fail("another process is training in {}", folder.string());
  openFolder(rt::RunFiles(folder), identity, options);

  std::vector<std::string> failures;
  for (const auto [index, point] : llvm::enumerate(sweep.points)) {
    onStart(index);
    ScriptOptions own = options;
    own.runDir = folder / toFileName(point.label);
    // The runs would otherwise write over each other's files.
    own.outputFolder = own.runDir / "outputs";
    CompilationUnit unit(sweep.script, point.options);
    const ScriptOutcome outcome = runScript(unit, own, handle, log);
    if (outcome == ScriptOutcome::Interrupted)
      throw ErrorsReported();
    // A run that diverges is a result of the sweep, and no reason to give up the other runs.
    if (outcome == ScriptOutcome::Failed)
      failures.push_back(point.label);
  }
  if (!failures.empty())
    rt::fail("{} of {} failed: {}", failures.size(), rt::counted(std::ssize(sweep.points), "run"),
             fmt::join(failures, "; "));
  log.progress("compare them with `voltaic runs list {}`", folder.string());
}

} // namespace voltaic::driver
