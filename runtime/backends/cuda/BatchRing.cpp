#include "runtime/backends/cuda/BatchRing.h"

#include <algorithm>

namespace voltaic::rt::cuda {
namespace {

constexpr unsigned kThreads = 256;

/// Long enough that a flight's copies and events count for little, and short enough that Ctrl-C
/// or a NaN is noticed at once.
constexpr double kFlightSeconds = 2e-3;
constexpr size_t kMostSlotsPerFlight = 64;
/// Pinned memory is scarce. Only a single larger call exceeds this.
constexpr size_t kMostFlightBytes = size_t{16} << 20;

/// Only sizes the flights, so the right order of magnitude will do.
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

/// A launch of a kernel that has a block for each piece of the ports.
Launch launchOver(schema::GpuCommandT &command, const char *kernel, Region ring, Region pieces,
                  std::span<const Region> ports, bool writesPorts) {
  command.kernel = kernel;
  command.blocks = pieces.bytes / sizeof(feed::Piece);
  command.threads = kThreads;
  const Region all{ports.front().begin, ports.back().end() - ports.front().begin};
  return {&command, {ring.begin, pieces.begin}, {{ring, true}, {all, writesPorts}}};
}

} // namespace

BatchRing::BatchRing(GpuBackend &backend, const ResidentData &data, Call &call, Receiver receiver)
    : backend(backend), call(call), receiver(std::move(receiver)),
      slots(call, backend.spacesOf(call.entryIndex()), data) {
  if (slots.replyBytes() == 0)
    fail("the artifact's `{}` entry gives no results", call.entry().name);
  std::vector<Launch> launches = backend.launchesOf(call.entryIndex());
  const auto inTime =
      static_cast<size_t>(kFlightSeconds / estimateSeconds(launches, backend.context().gpu()));
  const size_t inRoom = kMostFlightBytes / (slots.requestBytes() + slots.replyBytes());
  slotsPerFlight = std::clamp<size_t>(std::min(inTime, inRoom), 1, kMostSlotsPerFlight);
  batches.resize(kFlights * slotsPerFlight);
  for (Batch &batch : batches)
    batch.members.reserve(batchCapacity(call));

  surround(launches);
  sequence = backend.prepare(std::move(launches));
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
  memory = backend.context().allocate(total, "the queue of batches");
  for (Region &part : parts)
    part.begin += memory.get();

  const auto &[header, inputTable, outputTable, requestSlots, replySlots] = parts;
  requests = backend.context().pin(requestSlots.bytes);
  replies = backend.context().pin(replySlots.bytes);
  ring = {requestSlots.begin, replySlots.begin, slots.requestBytes(), slots.replyBytes()};
  uploads.upload(header.begin, &ring, header.bytes);
  uploads.upload(inputTable.begin, inputPieces.data(), inputTable.bytes);
  uploads.upload(outputTable.begin, outputPieces.data(), outputTable.bytes);
  uploads.wait();

  const Spaces spaces = backend.spacesOf(call.entryIndex());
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

void BatchRing::submit(const Rows &rows, std::span<const uint32_t> members) {
  land(filling);
  Flight &flight = flights[filling];
  const size_t slot = filling * slotsPerFlight + flight.calls++;
  batches[slot].rows = &rows;
  batches[slot].members.assign(members.begin(), members.end());
  call.set(schema::Role::LiveRows, static_cast<double>(members.size()));
  slots.write(requestAt(slot), ring.requests + slot * ring.requestBytes, call, rows, members);
  if (flight.calls == slotsPerFlight)
    depart();
}

void BatchRing::depart() {
  Flight &flight = flights[filling];
  const size_t first = filling * slotsPerFlight;
  const size_t end = first + flight.calls;
  filling = (filling + 1) % kFlights;
  for (size_t slot = first; slot < end; ++slot)
    reinterpret_cast<feed::Request *>(requestAt(slot))->nextSlot =
        slot + 1 < end ? slot + 1 : filling * slotsPerFlight;

  // These slots are idle on the GPU too, since the host has seen their last flight return.
  uploads.upload(ring.requests + first * ring.requestBytes, requestAt(first),
                 flight.calls * ring.requestBytes);
  uploads.record(flight.uploaded);
  const Stream &work = backend.stream();
  work.follow(flight.uploaded);
  for (size_t slot = first; slot < end; ++slot)
    backend.send(*sequence);
  work.download(replyAt(first), ring.replies + first * ring.replyBytes,
                flight.calls * ring.replyBytes);
  work.record(flight.returned);
  flight.departed = true;
}

void BatchRing::land(size_t index) {
  Flight &flight = flights[index];
  if (!std::exchange(flight.departed, false))
    return;
  flight.returned.wait();
  const size_t first = index * slotsPerFlight;
  const size_t end = first + std::exchange(flight.calls, 0);
  for (size_t slot = first; slot < end; ++slot) {
    slots.read(replyAt(slot), call);
    receiver(call, *batches[slot].rows, batches[slot].members);
  }
}

void BatchRing::send() {
  if (!flights[filling].departed && flights[filling].calls != 0)
    depart();
}

void BatchRing::finish() {
  send();
  for (size_t age = 0; age < kFlights; ++age)
    land((filling + age) % kFlights);
}

} // namespace voltaic::rt::cuda
