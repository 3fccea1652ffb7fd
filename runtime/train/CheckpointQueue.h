// Writes checkpoints in order on another thread, so that training need not wait for the disk.
#pragma once

#include "runtime/step/Metrics.h"
#include "runtime/weights/Weights.h"
#include "schema/checkpoint_generated.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace voltaic::rt {

/// A copy of all that a checkpoint and the manifest say about one step.
struct Snapshot {
  schema::CheckpointT index;
  std::vector<SplitMetrics> metrics;
  /// The tensors, in the order of the index.
  std::vector<Tensor> tensors;
};

/// Once a write has thrown, no other begins, and `makeRoom` and `finish` throw the same error.
class CheckpointQueue {
public:
  /// The most that the snapshots hold together, unless a single one is larger.
  static constexpr uint64_t kMaxBytes = uint64_t{64} << 20;

  explicit CheckpointQueue(std::function<void(Snapshot)> write) : write(std::move(write)) {}

  /// Waits until a snapshot with this index may be taken.
  void makeRoom(const schema::CheckpointT &index);
  /// Never waits. If snapshots arrive faster than the disk takes them, it drops those that pruning
  /// would delete anyway, so the folder ends up the same.
  void push(Snapshot snapshot);
  /// Waits until nothing is being written. The caller may then touch what `write` uses.
  void finish();
  /// This is cheap enough to call at every step.
  bool hasFailed() const { return failed.load(std::memory_order_relaxed); }

private:
  void dropSuperseded();
  void serve(const std::stop_token &stop);

  std::function<void(Snapshot)> write;
  std::mutex mutex;
  std::condition_variable_any changed;
  std::deque<Snapshot> waiting;
  /// These include the snapshot that is being written.
  uint64_t heldCount = 0, heldBytes = 0;
  std::exception_ptr failure;
  std::atomic<bool> failed = false;
  /// The thread is declared last, so that it ends before the other members are destroyed.
  std::jthread writer;
};

} // namespace voltaic::rt
