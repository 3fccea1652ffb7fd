#pragma once

#include "runtime/backends/cuda/Slots.h"
#include "runtime/data/BatchQueue.h"

#include <array>

namespace voltaic::rt::cuda {

/// Keeps the GPU busy with an entry's calls while the host prepares the next ones.
///
/// The calls travel in flights of up to a few dozen slots. A flight is one copy up, on a stream of
/// its own so that it overlaps the flight before; one graph launch for each call; and one copy
/// down. The graph never changes: its first kernel finds the current slot through a cursor on the
/// GPU, and its last moves the cursor on.
class BatchRing final : public BatchQueue {
public:
  BatchRing(GpuBackend &backend, const ResidentData &data, Call &call, Receiver receiver);
  ~BatchRing() override { backend.stream().drain(); }

  void submit(const Rows &rows, std::span<const uint32_t> members) override;
  void send() override;
  void finish() override;

private:
  /// One runs, one waits behind it, and the host fills the third.
  static constexpr size_t kFlights = 3;

  struct Flight {
    size_t calls = 0;
    bool departed = false;
    Event uploaded, returned;
  };
  /// What the receiver is told with a slot's reply.
  struct Batch {
    const Rows *rows = nullptr;
    std::vector<uint32_t> members;
  };

  /// Allocates the slots, and puts the kernels that serve them around the entry's.
  void surround(std::vector<Launch> &launches);
  std::byte *requestAt(size_t slot) const;
  std::byte *replyAt(size_t slot) const;
  /// Sends the flight that is being filled, and turns to the next.
  void depart();
  /// Waits for a flight, if it has departed, and hands its replies to the receiver.
  void land(size_t index);

  GpuBackend &backend;
  Call &call;
  Receiver receiver;
  Slots slots;
  size_t slotsPerFlight = 1;
  std::vector<Batch> batches;
  std::array<Flight, kFlights> flights;
  size_t filling = 0;

  feed::Ring ring{};
  PinnedMemory requests, replies;
  DeviceMemory memory;
  schema::GpuCommandT feedCommand, collectCommand;
  std::optional<Sequence> sequence;
  /// Last, so that its work has ended before the rest is released.
  Stream uploads;
};

} // namespace voltaic::rt::cuda
