#pragma once

#include "runtime/runs/RunFiles.h"
#include "runtime/support/FolderLock.h"
#include "runtime/train/EventFile.h"
#include "schema/checkpoint_generated.h"

#include <optional>
#include <vector>

namespace voltaic::rt {

/// The latest folder of that script in .voltaic/runs.
std::optional<std::filesystem::path> findLatestRun(const std::string &sourceName);

/// Writes the files of one run. It holds the folder's lock for as long as it lives.
class RunFolder : public RunFiles {
public:
  static constexpr size_t kNewestKept = 3;

  /// Throws if another process has the folder or, unless `resume`, if it already holds a run.
  RunFolder(const std::filesystem::path &folder, bool resume);

  /// Throws if the folder has been moved or deleted: another run may have its name by now.
  void requireInPlace() const;

  /// The newest checkpoint that is whole; it warns of newer ones. Nothing if there are no
  /// checkpoints, and an error if all are damaged. Changes no file.
  std::optional<schema::CheckpointT> findCheckpoint() const;

  /// Prepares to go on from `step`, when the log had `metricsBytes`. Cuts the log there, and sets
  /// later checkpoints, which must be damaged, aside.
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
  /// Never synced, since `rewind` makes it again from the log.
  std::optional<EventFile> events;
};

} // namespace voltaic::rt
