// Calls of one entry on batch after batch, which a device may take ahead of time.
#pragma once

#include "runtime/data/Batches.h"

namespace voltaic::rt {

namespace cuda {
class ResidentData;
}

class Team;

class BatchQueue {
public:
  /// Gets the calls in order, each with its outputs in place. If it throws, the queue is spent.
  using Receiver = std::function<void(const Call &, const Rows &, std::span<const uint32_t>)>;

  virtual ~BatchQueue() = default;

  /// Asks for a call on those rows, from one to `batchCapacity` of them, with the other inputs as
  /// the `Call` has them now. The receiver may be called for this call or earlier ones.
  virtual void submit(const Rows &rows, std::span<const uint32_t> members) = 0;
  /// Puts every call on its way without waiting, so that those of another queue may follow them.
  virtual void send() {}
  /// Returns once the receiver has had every call. Until then only other queues may use the
  /// executor.
  virtual void finish() = 0;
};

/// Brings the rows of some splits to an executor's device.
class Feeder {
public:
  /// `executor` must outlive it, and it its queues. With a `team`, the ranks share the work.
  Feeder(Executor &executor, std::initializer_list<const Split *> splits, Team *team = nullptr);
  Feeder(Executor &executor, const Data &data, Team *team = nullptr)
      : Feeder(executor, {&data.train, &data.val, &data.test}, team) {}
  ~Feeder();

  Executor &executor() const { return runner; }
  /// `call` must outlive the queue, which takes rows of those splits only.
  std::unique_ptr<BatchQueue> open(Call &call, BatchQueue::Receiver receiver) const;

  /// Whether any rows did not fit the GPU, and are copied to it batch by batch.
  bool streams() const;

private:
  Executor &runner;
  Team *team;
  std::unique_ptr<cuda::ResidentData> resident;
};

} // namespace voltaic::rt
