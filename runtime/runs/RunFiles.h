// Names the files and folders of runs.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace voltaic::rt {

/// Where runs go unless `--run-dir` is given.
constexpr std::string_view kRunsFolder = ".voltaic/runs";

class RunFiles {
public:
  explicit RunFiles(std::filesystem::path folder) : folder(std::move(folder)) {}

  const std::filesystem::path &path() const { return folder; }
  std::filesystem::path manifestFile() const { return folder / "manifest.json"; }
  std::filesystem::path metricsFile() const { return folder / "metrics.jsonl"; }
  std::filesystem::path weightsFile() const { return folder / "weights.safetensors"; }
  std::filesystem::path startFile() const { return folder / "start.safetensors"; }
  std::filesystem::path eventFile() const { return folder / "events.out.tfevents.0.voltaic"; }
  /// This file exists only in a folder that holds the runs of a sweep.
  std::filesystem::path sweepFile() const { return folder / "sweep.json"; }
  std::filesystem::path checkpointFolder() const { return folder / "checkpoints"; }
  std::filesystem::path checkpointFile(int64_t step) const;
  /// The folder of the script's `train` statement `trainIndex`, counted from 0.
  std::filesystem::path folderOfTrain(int64_t trainIndex) const;

  bool holdsRun() const;
  /// Whether a process holds the folder's lock.
  bool isInUse() const;
  /// Returns the steps that have a checkpoint, newest first.
  std::vector<int64_t> checkpointSteps() const;

private:
  std::filesystem::path folder;
};

/// Makes the folder and those above it, and returns it.
std::filesystem::path makeFolder(const std::filesystem::path &folder);

/// The folders `<stem>-001`, `<stem>-002`, ... in .voltaic/runs, newest first.
std::vector<std::filesystem::path> numberedRunFolders(const std::string &stem);
/// Makes the next of those folders. Concurrent callers get different ones.
std::filesystem::path claimRunFolder(const std::string &stem);

/// The numbers N of the folder's entries that are called `<prefix>N<suffix>`, highest first.
std::vector<int64_t> numberedEntries(const std::filesystem::path &folder, std::string_view prefix,
                                     std::string_view suffix);

} // namespace voltaic::rt
