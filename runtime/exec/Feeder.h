// Runs an entry on batch after batch, which a device may work on while the host goes ahead.
#pragma once

#include "runtime/exec/Rows.h"

namespace voltaic::rt {

class Device;

/// A queue's own copy of a submitted batch, which the receiver gets with the call's outputs.
struct PendingBatch {
  const Rows *rows = nullptr;
  std::vector<uint32_t> members;
};

/// The calls of one entry that are in flight.
class BatchQueue {
public:
  /// Gets each finished call, in order. If it throws, the queue must not be used again.
  using Receiver = std::function<void(const Call &, const Rows &, Members)>;

  virtual ~BatchQueue() = default;

  /// Asks for a call on one to `batchCapacity` rows, with the other inputs as the `Call` has them
  /// at this moment. It may invoke the receiver, for this call or for earlier ones.
  virtual void submit(const Rows &rows, Members members) = 0;
  /// Hands all calls to the device without waiting, so that those of another queue run after them.
  virtual void flush() {}
  /// Returns once the receiver has had every call. Until then only queues may use the device.
  virtual void finish() {}
};

/// Brings rows to a device, and opens queues on them. This base class runs each call at once from
/// host memory. A feeder must outlive its queues, and the device must outlive both.
class Feeder {
public:
  explicit Feeder(Device &device) : device(device) {}
  Feeder(const Feeder &) = delete;
  virtual ~Feeder() = default;

  /// `call` must outlive the queue, which takes only rows that the feeder was made for.
  std::unique_ptr<BatchQueue> open(Call &call, BatchQueue::Receiver receiver);

  /// Whether some rows did not fit the device's memory, and are copied there batch by batch.
  virtual bool streams() const { return false; }
  /// The number of processes among which the feeder divides the work.
  virtual int ranks() const { return 1; }

  Device &device;

protected:
  virtual std::unique_ptr<BatchQueue> makeQueue(Call &call, BatchQueue::Receiver receiver);
};

} // namespace voltaic::rt
