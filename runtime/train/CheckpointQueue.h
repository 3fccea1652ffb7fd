// Writes checkpoints in order on another thread, so that training need not wait for the disk.
#pragma once

#include "runtime/step/Metrics.h"
#include "runtime/support/File.h"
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
  /// In place of `tensors`: the whole checkpoint, which has yet to be committed.
  std::unique_ptr<AtomicFile> file = nullptr;
};

/// Once a write has thrown, no other begins, and `makeRoom` and `finish` throw the same error.
class CheckpointQueue {
public:
  /// The most that the snapshots hold together, unless a single one is larger.
  static constexpr uint64_t kMaxBytes = uint64_t{64} << 20;

  explicit CheckpointQueue(std::function<void(Snapshot)> write) : write(std::move(write)) {}

  /// Starts a write on which all checkpoints depend. It must be called before any other function.
  void beginWith(std::function<void()> first);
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
  void startThread(std::function<void()> first = nullptr);
  void serve(const std::stop_token &stop, const std::function<void()> &first);
  /// Runs a write that the counts include, with the mutex unlocked.
  void perform(std::unique_lock<std::mutex> &lock, const std::function<void()> &work,
               uint64_t bytes);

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
