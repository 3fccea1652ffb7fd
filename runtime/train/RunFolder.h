#pragma once

#include "runtime/core/File.h"
#include "schema/checkpoint_generated.h"

#include <optional>
#include <vector>

namespace voltaic::rt {

/// The files of one run. It holds the folder's lock for as long as it lives.
class RunFolder {
public:
  /// Throws if another process has the folder or, unless `resume`, if it already holds a run.
  RunFolder(const std::filesystem::path &folder, bool resume);

  const std::filesystem::path &path() const { return lock.path(); }
  std::filesystem::path manifestFile() const { return path() / "manifest.json"; }
  std::filesystem::path metricsFile() const { return path() / "metrics.jsonl"; }
  std::filesystem::path weightsFile() const { return path() / "weights.safetensors"; }
  std::filesystem::path checkpointFile(int64_t step) const;
  bool holdsRun() const;

  /// The newest checkpoint that is whole; it warns of newer ones. Nothing if there are no
  /// checkpoints, and an error if all are damaged. Changes no file.
  std::optional<schema::CheckpointT> findCheckpoint() const;

  /// Prepares to go on from `step`, when the log had `metricsBytes`. Cuts the log there, and sets
  /// later checkpoints, which must be damaged, aside.
  void rewind(int64_t step, uint64_t metricsBytes);

  void log(std::string_view line);
  /// Puts the log on the disk and returns its length.
  uint64_t syncLog();

  /// Deletes all checkpoints but the newest three and that of `keptStep`.
  void prune(int64_t keptStep) const;

private:
  std::filesystem::path checkpointFolder() const { return path() / "checkpoints"; }
  /// Newest first.
  std::vector<int64_t> checkpointSteps() const;

  File lock;
  std::optional<File> metrics;
};

} // namespace voltaic::rt
