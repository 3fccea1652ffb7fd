#include "runtime/backends/cuda/BatchRing.h"

#include <algorithm>

namespace voltaic::rt::cuda {
namespace {

constexpr unsigned kThreads = 256;

/// A group runs long enough to hide its copies and events, and briefly enough that Ctrl-C or a NaN
/// is noticed at once.
constexpr double kGroupSeconds = 2e-3;
constexpr size_t kMaxSlotsPerGroup = 64;
/// Pinned memory is scarce, so a group exceeds this only if a single call does.
constexpr size_t kMaxGroupBytes = size_t{16} << 20;

/// The estimate only sizes the groups, so the right order of magnitude will do.
double estimateSeconds(std::span<const Launch> launches, const Gpu &gpu) {
  constexpr double kLaunchSeconds = 2e-6;
  constexpr double kBytesPerSecond = 300e9;
  const double flopsPerSecond = 1e9 * std::max(gpu.peakGflops(), 1.0);
  double seconds = kLaunchSeconds;
  for (const Launch &launch : launches)
    seconds += kLaunchSeconds + static_cast<double>(launch.command->flops) / flopsPerSecond +
               static_cast<double>(launch.command->traffic) / kBytesPerSecond;
  return seconds;
}

/// Makes a launch of the feed or collect kernel, with a block for each piece of the ports.
Launch launchOver(schema::GpuCommandT &command, const char *kernel, Region ring, Region pieces,
                  std::span<const Region> ports, bool writesPorts) {
  command.kernel = kernel;
  command.blocks = pieces.bytes / sizeof(feed::Piece);
  command.threads = kThreads;
  const Region all{ports.front().begin, ports.back().end() - ports.front().begin};
  return {&command, {ring.begin, pieces.begin}, {{ring, true}, {all, writesPorts}}};
}

} // namespace

BatchRing::BatchRing(GpuDevice &gpu, const GpuFeeder &data, Call &call, Receiver receiver)
    : gpu(gpu), call(call), receiver(std::move(receiver)),
      slots(call, gpu.spacesOf(call.entryIndex()), data) {
  if (slots.replyBytes() == 0)
    fail("the artifact's `{}` entry gives no results", call.entry().name);
  std::vector<Launch> launches = gpu.launchesOf(call.entryIndex());
  const auto inTime =
      static_cast<size_t>(kGroupSeconds / estimateSeconds(launches, gpu.context().gpu()));
  const size_t inRoom = kMaxGroupBytes / (slots.requestBytes() + slots.replyBytes());
  slotsPerGroup = std::clamp<size_t>(std::min(inTime, inRoom), 1, kMaxSlotsPerGroup);
  batches.resize(kGroups * slotsPerGroup);
  for (PendingBatch &batch : batches)
    batch.members.reserve(batchCapacity(call));

  surround(launches);
  sequence = gpu.prepare(std::move(launches));
}

void BatchRing::surround(std::vector<Launch> &launches) {
  const std::vector<feed::Piece> inputPieces = slots.inputPieces();
  const std::vector<feed::Piece> outputPieces = slots.outputPieces();
  std::array<Region, 5> parts{{{0, sizeof ring},
                               {0, std::span(inputPieces).size_bytes()},
                               {0, std::span(outputPieces).size_bytes()},
                               {0, batches.size() * slots.requestBytes()},
                               {0, batches.size() * slots.replyBytes()}}};
  uint64_t total = 0;
  for (Region &part : parts)
    part.begin = std::exchange(total, total + aligned(part.bytes));
  memory = gpu.context().allocate(total, "the queue of batches");
  for (Region &part : parts)
    part.begin += memory.get();

  const auto &[header, inputTable, outputTable, requestSlots, replySlots] = parts;
  requests = gpu.context().pin(requestSlots.bytes);
  replies = gpu.context().pin(replySlots.bytes);
  ring = {requestSlots.begin, replySlots.begin, slots.requestBytes(), slots.replyBytes()};
  uploads.upload(header.begin, &ring, header.bytes);
  uploads.upload(inputTable.begin, inputPieces.data(), inputTable.bytes);
  uploads.upload(outputTable.begin, outputPieces.data(), outputTable.bytes);
  uploads.wait();

  const Spaces spaces = gpu.spacesOf(call.entryIndex());
  launches.insert(launches.begin(), launchOver(feedCommand, feed::kFeedKernel, header, inputTable,
                                               spaces.inputs, /*writesPorts=*/true));
  launches.push_back(launchOver(collectCommand, feed::kCollectKernel, header, outputTable,
                                spaces.outputs, /*writesPorts=*/false));
}

std::byte *BatchRing::requestAt(size_t slot) const {
  return static_cast<std::byte *>(requests.get()) + slot * ring.requestBytes;
}

std::byte *BatchRing::replyAt(size_t slot) const {
  return static_cast<std::byte *>(replies.get()) + slot * ring.replyBytes;
}

void BatchRing::submit(const Rows &rows, Members members) {
  waitFor(filling);
  SlotGroup &group = groups[filling];
  const size_t slot = filling * slotsPerGroup + group.calls++;
  batches[slot].rows = &rows;
  batches[slot].members.assign(members.begin(), members.end());
  call.set(schema::Role::LiveRows, static_cast<double>(members.size()));
  slots.write(requestAt(slot), ring.requests + slot * ring.requestBytes, call, rows, members);
  if (group.calls == slotsPerGroup)
    submitGroup();
}

void BatchRing::submitGroup() {
  SlotGroup &group = groups[filling];
  const size_t first = filling * slotsPerGroup;
  const size_t end = first + group.calls;
  filling = (filling + 1) % kGroups;
  for (size_t slot = first; slot < end; ++slot)
    reinterpret_cast<feed::Request *>(requestAt(slot))->nextSlot =
        slot + 1 < end ? slot + 1 : filling * slotsPerGroup;

  // The GPU is done with these slots, since the host has waited for their previous group.
  uploads.upload(ring.requests + first * ring.requestBytes, requestAt(first),
                 group.calls * ring.requestBytes);
  uploads.record(group.uploaded);
  const Stream &work = gpu.stream();
  work.follow(group.uploaded);
  for (size_t slot = first; slot < end; ++slot)
    gpu.send(*sequence);
  work.download(replyAt(first), ring.replies + first * ring.replyBytes,
                group.calls * ring.replyBytes);
  work.record(group.returned);
  group.isInFlight = true;
}

void BatchRing::waitFor(size_t index) {
  SlotGroup &group = groups[index];
  if (!std::exchange(group.isInFlight, false))
    return;
  group.returned.wait();
  const size_t first = index * slotsPerGroup;
  const size_t end = first + std::exchange(group.calls, 0);
  for (size_t slot = first; slot < end; ++slot) {
    call.unpackOutputs(replyAt(slot));
    receiver(call, *batches[slot].rows, batches[slot].members);
  }
}

void BatchRing::flush() {
  if (!groups[filling].isInFlight && groups[filling].calls != 0)
    submitGroup();
}

void BatchRing::finish() {
  flush();
  for (size_t age = 0; age < kGroups; ++age)
    waitFor((filling + age) % kGroups);
}

} // namespace voltaic::rt::cuda
