#include "runtime/backends/cuda/GpuFeeder.h"

#include "runtime/abi/GpuQueue.h"
#include "runtime/backends/cuda/BatchRing.h"
#include "runtime/support/Environment.h"

namespace voltaic::rt::cuda {
namespace {

/// This much stays free for the batch rings, the driver's graphs, and the user's desktop.
constexpr uint64_t kSpareBytes = uint64_t{512} << 20;

/// Lists each array once, although a target may also be an input.
std::vector<const Array *> arraysOf(const Rows &rows) {
  std::vector<const Array *> arrays;
  for (const Feed *feed : rows.feeds())
    if (std::ranges::count(arrays, feed->array.get()) == 0)
      arrays.push_back(feed->array.get());
  return arrays;
}

uint64_t roomFor(const Array &array) { return aligned(array.size() * array.elementBytes()); }

} // namespace

GpuFeeder::GpuFeeder(GpuDevice &gpu, const std::vector<const Split *> &splits)
    : Feeder(gpu), gpu(gpu) {
  for (const Split *split : splits) {
    if (split->size() == 0)
      continue;
    if (split->rows->buckets.empty())
      add(split->rows);
    for (const auto &bucket : split->rows->buckets)
      if (bucket->count() != 0)
        add(bucket);
  }
}

std::unique_ptr<BatchQueue> GpuFeeder::makeQueue(Call &call, BatchQueue::Receiver receiver) {
  uint64_t bytes = 0;
  for (const Spaces spaces = gpu.spacesOf(call.entryIndex()); Region port : spaces.outputs)
    bytes += port.bytes;
  if (bytes > schema::kMaxQueuedResultBytes)
    return Feeder::makeQueue(call, std::move(receiver));
  return std::make_unique<BatchRing>(gpu, *this, call, std::move(receiver));
}

void GpuFeeder::add(const std::shared_ptr<const Rows> &rows) {
  if (std::ranges::count(added, rows) != 0)
    return;
  added.push_back(rows);
  if (!environmentValue("VOLTAIC_GPU_STREAM_DATA").empty())
    return;
  const std::vector<const Array *> arrays = arraysOf(*rows);
  uint64_t total = 0;
  for (const Array *array : arrays)
    total += roomFor(*array);
  std::optional<DeviceMemory> block = gpu.context().tryAllocate(total, kSpareBytes);
  if (!block)
    return;

  Address next = blocks.emplace(rows.get(), std::move(*block)).first->second.get();
  for (const Array *array : arrays) {
    Address place = addresses[array] = next;
    array->forEachBlock([&](std::span<const std::byte> bytes) {
      gpu.stream().upload(place, bytes.data(), bytes.size());
      gpu.stream().wait();
      place += bytes.size();
    });
    next += roomFor(*array);
  }
}

} // namespace voltaic::rt::cuda
