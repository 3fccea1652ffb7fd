// Keeps the GPU busy with an entry's calls while the host prepares the next ones.
#pragma once

#include "runtime/backends/cuda/Slots.h"

#include <array>

namespace voltaic::rt::cuda {

/// The calls travel in groups of up to a few dozen slots. A group takes one upload, on a stream of
/// its own so that it overlaps the previous group; one graph launch for each call; and one
/// download. The graph never changes: its first kernel finds the current slot through a cursor on
/// the GPU, and its last kernel advances the cursor.
class BatchRing final : public BatchQueue {
public:
  BatchRing(GpuDevice &gpu, const GpuFeeder &data, Call &call, Receiver receiver);
  ~BatchRing() override { gpu.stream().drain(); }

  void submit(const Rows &rows, Members members) override;
  void flush() override;
  void finish() override;

private:
  /// One group runs, one waits behind it, and the host fills the third.
  static constexpr size_t kGroups = 3;

  struct SlotGroup {
    size_t calls = 0;
    bool isInFlight = false;
    Event uploaded, returned;
  };

  /// Allocates the slots, and puts the feed and collect kernels around the launches.
  void surround(std::vector<Launch> &launches);
  std::byte *requestAt(size_t slot) const;
  std::byte *replyAt(size_t slot) const;
  /// Submits the group that is being filled, and begins to fill the next.
  void submitGroup();
  /// Waits for a group that is in flight, and hands its replies to the receiver.
  void waitFor(size_t index);

  GpuDevice &gpu;
  Call &call;
  Receiver receiver;
  Slots slots;
  size_t slotsPerGroup = 1;
  std::vector<PendingBatch> batches;
  std::array<SlotGroup, kGroups> groups;
  size_t filling = 0;

  feed::Ring ring{};
  PinnedMemory requests, replies;
  DeviceMemory memory;
  schema::GpuCommandT feedCommand, collectCommand;
  std::optional<Sequence> sequence;
  /// The stream is declared last, so that its work ends before the other members are released.
  Stream uploads;
};

} // namespace voltaic::rt::cuda
