#include "runtime/backends/cuda/ResidentData.h"

#include <algorithm>
#include <cstdlib>

namespace voltaic::rt::cuda {
namespace {

/// Left free for the rings, for the driver's graphs and kernels, and for the user's desktop.
constexpr uint64_t kSpareBytes = uint64_t{512} << 20;

/// Each once: a target may be an input too.
std::vector<const Array *> arraysOf(const Rows &rows) {
  std::vector<const Array *> arrays;
  const auto add = [&](const Feed &feed) {
    if (feed.array && std::ranges::count(arrays, feed.array.get()) == 0)
      arrays.push_back(feed.array.get());
  };
  std::ranges::for_each(rows.inputs, add);
  add(rows.target);
  return arrays;
}

uint64_t roomFor(const Array &array) { return aligned(array.size() * array.elementBytes()); }

} // namespace

void ResidentData::add(const std::shared_ptr<const Rows> &rows) {
  if (std::ranges::count(added, rows) != 0)
    return;
  added.push_back(rows);
  if (const char *streams = std::getenv("VOLTAIC_GPU_STREAM_DATA"); streams && *streams)
    return;
  const std::vector<const Array *> arrays = arraysOf(*rows);
  uint64_t total = 0;
  for (const Array *array : arrays)
    total += roomFor(*array);
  std::optional<DeviceMemory> block = backend.context().tryAllocate(total, kSpareBytes);
  if (!block)
    return;

  Address next = blocks.emplace(rows.get(), std::move(*block)).first->second.get();
  for (const Array *array : arrays) {
    Address place = addresses[array] = next;
    array->forEachBlock([&](std::span<const std::byte> bytes) {
      backend.stream().upload(place, bytes.data(), bytes.size());
      backend.stream().wait();
      place += bytes.size();
    });
    next += roomFor(*array);
  }
}

} // namespace voltaic::rt::cuda
