// Owns a run's folder: its lock, its log and its set of checkpoints.
#pragma once

#include "runtime/runs/RunFiles.h"
#include "runtime/support/FolderLock.h"
#include "runtime/train/EventFile.h"
#include "schema/checkpoint_generated.h"

#include <optional>

namespace voltaic::rt {

/// Finds the script's latest run in .voltaic/runs.
std::optional<std::filesystem::path> findLatestRun(const std::string &sourceName);

/// The object holds the folder's lock for as long as it lives.
class RunFolder : public RunFiles {
public:
  static constexpr size_t kNewestKept = 3;

  /// Throws if another process has the folder or, unless `resume`, if it already holds a run.
  RunFolder(const std::filesystem::path &folder, bool resume);

  /// Throws if the folder has been moved or deleted: another run may have its name by now.
  void requireInPlace() const;

  /// Returns the newest intact checkpoint, and warns of damaged newer ones. It returns nothing if
  /// there are none, throws if all are damaged, and changes no file.
  std::optional<schema::CheckpointT> findCheckpoint() const;

  /// Prepares to go on from `step`, at which the log had `metricsBytes`. It truncates the log
  /// there, and renames any later checkpoints, which must be damaged.
  void rewind(int64_t step, uint64_t metricsBytes);

  void log(const LogLine &line);
  uint64_t logBytes() const { return metrics->size(); }
  /// Puts the lines so far on the disk. Another thread may be adding more.
  void syncLog() const { metrics->syncFlushed(); }

  /// Deletes all checkpoints but the newest three and that of `keptStep`.
  void prune(int64_t keptStep) const;

private:
  FolderLock lock;
  std::optional<File> metrics;
  /// The event file is never synced, since `rewind` rebuilds it from the log.
  std::optional<EventFile> events;
};

} // namespace voltaic::rt
