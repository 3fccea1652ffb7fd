#include "runtime/cuda/ResidentData.h"

#include <algorithm>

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

} // namespace

std::span<const std::byte> bytesOf(const Array &array) {
  return std::visit([](const auto &values) { return std::as_bytes(std::span(values)); },
                    array.values);
}

void ResidentData::add(const std::shared_ptr<const Rows> &rows) {
  if (std::ranges::count(added, rows) != 0)
    return;
  added.push_back(rows);
  const std::vector<const Array *> arrays = arraysOf(*rows);
  uint64_t total = 0;
  for (const Array *array : arrays)
    total += aligned(bytesOf(*array).size());
  std::optional<DeviceMemory> block = backend.context().tryAllocate(total, kSpareBytes);
  if (!block)
    return;

  Address next = blocks.emplace(rows.get(), std::move(*block)).first->second.get();
  for (const Array *array : arrays) {
    const std::span<const std::byte> bytes = bytesOf(*array);
    backend.stream().upload(next, bytes.data(), bytes.size());
    addresses[array] = next;
    next += aligned(bytes.size());
  }
  backend.stream().wait();
}

} // namespace voltaic::rt::cuda
