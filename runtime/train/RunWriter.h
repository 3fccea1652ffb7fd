// Writes a run's checkpoints and manifest, in an order that leaves the folder resumable after a
// crash at any moment.
#pragma once

#include "runtime/runs/RunManifest.h"
#include "runtime/train/CheckpointQueue.h"
#include "runtime/train/RunFolder.h"
#include "runtime/train/Trainer.h"

namespace voltaic::rt {

class RunWriter {
public:
  using Clock = std::chrono::steady_clock;

  RunWriter(Trainer &trainer, const std::filesystem::path &path, bool resume)
      : folder(path, resume), manifest(folder.manifestFile()), trainer(trainer) {}

  /// Writes the trainer's starting weights on another thread, before any checkpoint, and frees
  /// them.
  void saveStart();
  /// Leaves the wait for the disk to another thread. A checkpoint that the user `askedFor` first
  /// waits for all earlier ones, so that a kill loses two intervals at most.
  void saveInBackground(bool askedFor);
  /// Returns once this step is on the disk. `again` replaces a checkpoint that it already has.
  void saveAndWait(bool again = false);
  /// Waits for the background writes, and throws if one has failed.
  void finish() { queue.finish(); }
  bool hasFailed() const { return queue.hasFailed(); }
  /// Completes the background writes after `cause` has ended the run, since they hold good steps.
  void salvageCheckpoints(const std::exception &cause);

  void writeManifest(std::string_view status, int64_t step, std::string_view fingerprint = {},
                     std::string_view error = {});
  void recordFailure(std::string_view message);
  std::filesystem::path savedFile() const { return folder.checkpointFile(savedStep); }

  RunFolder folder;
  /// From `saveInBackground` until `finish`, these two belong to the background thread.
  RunManifest manifest;
  /// The step of the newest checkpoint on the disk, or -1.
  int64_t savedStep = -1;
  Clock::time_point savedAt = Clock::now();
  /// Time that training spent waiting for checkpoints to be written.
  Clock::duration stalled{};

private:
  Snapshot describe();
  void writeWithoutCopy(Snapshot &snapshot);
  void store(Snapshot snapshot);

  Trainer &trainer;
  CheckpointQueue queue{[this](Snapshot snapshot) { store(std::move(snapshot)); }};
};

} // namespace voltaic::rt
