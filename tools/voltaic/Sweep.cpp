#include "runtime/runs/RunFiles.h"
#include "runtime/support/Console.h"
#include "runtime/support/FolderLock.h"
#include "runtime/support/Json.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Rehearsal.h"
#include "tools/voltaic/Run.h"
#include "tools/voltaic/SweepPlan.h"
#include "tools/voltaic/runs/FileName.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kVersion = 1;

/// What makes two sweeps the same one. Values may come and go, since they name the runs' folders.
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
    if (const int version = json.at("format_version"); version != kVersion)
      rt::fail("{} has format version {}, but this program reads version {}", file.string(),
               version, kVersion);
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
      {"format_version", kVersion}, {"script", identity.script}, {"names", identity.names}};
  rt::writeFile(files.sweepFile(), rt::toText(json, 2) + "\n");
}

/// So that a mistake in the last combination does not wait for all the others to train.
void checkPoint(const Input &input, const std::string &label) {
  Session session(input);
  if (session.evaluate())
    rehearse(session, {});
  if (session.diagnostics().hasErrors()) {
    session.report();
    rt::fail("that is with {}, so no run of the sweep has started", label);
  }
  if (!session.trains())
    rt::fail<rt::UsageError>("`{}` trains nothing with {}, so there is nothing to sweep",
                             input.file.string(), label);
}

} // namespace

int sweep(const Input &input, const ScriptOptions &options, const std::vector<std::string> &flags) {
  const std::vector<SweepAxis> axes = parseSweeps(flags);
  const std::vector<SweepPoint> points = combine(axes, input.settings);
  for (const SweepPoint &point : points)
    checkPoint({input.file, point.settings}, point.label);
  if (options.device)
    place(*options.device);

  SweepIdentity identity{fs::proximate(input.file), {}};
  for (const SweepAxis &axis : axes)
    identity.names.push_back(axis.name);
  const fs::path folder = rt::makeFolder(chooseFolder(identity, options));
  // Each run's own lock ends with its training, before the script has written its outputs.
  rt::FolderLock lock(folder);
  if (!lock.take(std::chrono::seconds(1)))
    rt::fail("another process is training in {}", folder.string());
  openFolder(rt::RunFiles(folder), identity, options);

  std::vector<std::string> failures;
  for (const auto [index, point] : llvm::enumerate(points)) {
    if (!input.json)
      printLine(fmt::format("run {} of {}: {}", index + 1, points.size(), point.label));
    ScriptOptions own = options;
    own.runDir = folder / toFileName(point.label);
    const Ending ending = runScript({input.file, point.settings, input.json, input.kernelFlags},
                                    own, Outputs::InRunFolder);
    if (ending == Ending::Interrupted)
      return kFailure;
    // A rate that diverges is a finding, and no reason to give up the rest.
    if (ending == Ending::Failed)
      failures.push_back(point.label);
  }
  if (!failures.empty())
    rt::fail("{} of {} failed: {}", failures.size(), counted(std::ssize(points), "run"),
             fmt::join(failures, "; "));
  if (!options.quiet)
    fmt::print(stderr, "compare them with `voltaic runs list {}`\n", folder.string());
  return kSuccess;
}

} // namespace voltaic::driver
