#include "runtime/train/RunFolder.h"

#include "runtime/formats/Checkpoint.h"
#include "runtime/runs/RunManifest.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/train/Train.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace voltaic::rt {
namespace {

using namespace std::chrono_literals;

/// `runs list` holds the lock for a moment, and so may a child of a process that was just killed.
constexpr auto kLockPatience = 1s;

std::string stemOfRuns(const std::string &sourceName) {
  const std::string stem = fs::path(sourceName).stem().string();
  return stem.empty() ? "run" : stem;
}

} // namespace

std::optional<fs::path> findLatestRun(const std::string &sourceName) {
  for (const fs::path &folder : numberedRunFolders(stemOfRuns(sourceName)))
    if (const fs::path manifest = RunFiles(folder).manifestFile();
        fs::exists(manifest) && !RunManifest(manifest).isOfOtherScript(sourceName))
      return folder;
  return std::nullopt;
}

fs::path chooseRunFolder(const RunOptions &options, const std::string &sourceName) {
  if (!options.runDir.empty())
    return options.runDir;
  if (options.resume) {
    if (std::optional<fs::path> latest = findLatestRun(sourceName))
      return *latest;
    warn(
        fmt::format("{} has no run of {} to resume, so a new one starts", kRunsFolder, sourceName));
  }
  return claimRunFolder(stemOfRuns(sourceName));
}

RunFolder::RunFolder(const fs::path &folder, bool resume)
    : RunFiles(folder), lock(makeFolder(folder)) {
  if (!lock.take(kLockPatience))
    fail("another process is training in {}", folder.string());
  if (fs::exists(sweepFile()))
    fail("{} holds a sweep; resume it with its `--sweep` flags, or choose another --run-dir",
         folder.string());
  if (!resume && holdsRun())
    fail("{} already holds a run; continue it with --resume, or choose another --run-dir",
         folder.string());
}

void RunFolder::requireInPlace() const {
  struct stat held{}, named{};
  if (fstat(lock.folder().descriptor(), &held) != 0 || stat(path().c_str(), &named) != 0 ||
      held.st_dev != named.st_dev || held.st_ino != named.st_ino)
    fail("{} was moved or deleted during training", path().string());
}

std::optional<schema::CheckpointT> RunFolder::findCheckpoint() const {
  std::vector<std::string> problems;
  for (int64_t step : checkpointSteps()) {
    try {
      schema::CheckpointT index = readCheckpointIndex(checkpointFile(step));
      if (index.loop->step != step)
        fail("{} holds step {}", checkpointFile(step).string(), index.loop->step);
      for (const std::string &problem : problems)
        warn(fmt::format("{}; using {}", problem, checkpointFile(step).filename().string()));
      return index;
    } catch (const Error &error) {
      problems.emplace_back(error.what());
    }
  }
  if (!problems.empty())
    fail("cannot resume {}, because no checkpoint is whole:\n  {}", path().string(),
         fmt::join(problems, "\n  "));
  return std::nullopt;
}

void RunFolder::rewind(int64_t step, uint64_t metricsBytes) {
  for (const fs::directory_entry &entry : fs::directory_iterator(makeFolder(checkpointFolder())))
    if (entry.path().extension() == AtomicFile::kUnfinishedSuffix)
      fs::remove(entry.path());
  for (int64_t later : checkpointSteps())
    if (later > step)
      fs::rename(checkpointFile(later), checkpointFile(later).concat(".damaged"));

  metrics.emplace(metricsFile(), "ae");
  if (metrics->size() < metricsBytes) {
    warn(fmt::format("{} is shorter than it was at step {}, so some of its lines are missing",
                     metricsFile().string(), step));
    metricsBytes = readFile(metricsFile()).rfind('\n') + 1;
  }
  fs::resize_file(metricsFile(), metricsBytes);
  // The folder is synced too, since syncing the log does not put its name on the disk.
  lock.folder().syncFlushed();
  events.emplace(eventFile(), readMetricsLog(metricsFile(), /*skipsDamage=*/true));
}

void RunFolder::log(const LogLine &line) {
  metrics->write(toJsonLine(line));
  metrics->flush();
  events->append(line);
}

void RunFolder::prune(int64_t keptStep) const {
  const std::vector<int64_t> steps = checkpointSteps();
  for (size_t index = kNewestKept; index < steps.size(); ++index)
    if (steps[index] != keptStep)
      fs::remove(checkpointFile(steps[index]));
}

} // namespace voltaic::rt
