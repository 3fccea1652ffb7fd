// The driver's functions that allocate, copy and fill memory.
#include "test/standin/driver/Call.h"
#include "test/standin/driver/Counts.h"

#include <cstring>

namespace voltaic::standin {
namespace {

void *pointerTo(Address address) { return std::bit_cast<void *>(address); }

/// The manual says only that freeing may wait for the device, so a program must not count on it.
void release(Context &context, Place place, const void *address) {
  const Allocation &allocation = context.memory.startingAt(place, address);
  context.requireUnused(&allocation, "memory");
  context.memory.release(allocation);
}

/// Checks the host's side of a copy, and gives its allocation or, if it is pageable, null.
const Allocation *pinnedAllocation(const Context &context, const void *address, size_t bytes) {
  if (context.memory.find(address))
    return &context.memory.holding(Place::Pinned, address, bytes);
  if (!address)
    fail(kInvalidValue, "the host's address is null");
  ++counts().pageableCopies;
  return nullptr;
}

} // namespace

Result cuMemGetInfo_v2(size_t *freeBytes, size_t *totalBytes) {
  return callInContext([&](Context &context) {
    required(freeBytes) = context.memory.freeBytes();
    required(totalBytes) = card::kMemoryBytes;
  });
}

Result cuMemAlloc_v2(Address *address, size_t bytes) {
  return callInContext([&](Context &context) {
    required(address) = std::bit_cast<Address>(context.memory.allocate(Place::Device, bytes));
  });
}

Result cuMemFree_v2(Address address) {
  return callInContext(
      [&](Context &context) { release(context, Place::Device, pointerTo(address)); });
}

Result cuMemAllocHost_v2(void **address, size_t bytes) {
  return callInContext(
      [&](Context &context) { required(address) = context.memory.allocate(Place::Pinned, bytes); });
}

Result cuMemFreeHost(void *address) {
  return callInContext([&](Context &context) { release(context, Place::Pinned, address); });
}

Result cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes, StreamHandle handle) {
  return callInContext([&](Context &context) {
    Stream &stream = context.stream(handle);
    if (bytes == 0)
      return;
    const Allocation *device = &context.memory.holding(Place::Device, pointerTo(to), bytes);
    const Allocation *pinned = pinnedAllocation(context, from, bytes);
    counts().bytesToDevice += bytes;

    // The driver takes a copy of pageable memory before it returns.
    std::vector<std::byte> staged(pinned ? 0 : bytes);
    if (!pinned)
      std::memcpy(staged.data(), from, bytes);
    auto copy = [=, staged = std::move(staged)] {
      std::memcpy(pointerTo(to), pinned ? from : staged.data(), bytes);
    };
    context.queue.submit(stream, {std::move(copy), {device, pinned}});
  });
}

// A real driver happens to wait when `to` is pageable, but the manual does not promise it.
Result cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, StreamHandle handle) {
  return callInContext([&](Context &context) {
    Stream &stream = context.stream(handle);
    if (bytes == 0)
      return;
    const Allocation *device = &context.memory.holding(Place::Device, pointerTo(from), bytes);
    const Allocation *pinned = pinnedAllocation(context, to, bytes);
    counts().bytesToHost += bytes;
    context.queue.submit(stream,
                         {[=] { std::memcpy(to, pointerTo(from), bytes); }, {device, pinned}});
  });
}

Result cuMemsetD8Async(Address address, unsigned char value, size_t bytes, StreamHandle handle) {
  return callInContext([&](Context &context) {
    Stream &stream = context.stream(handle);
    if (bytes == 0)
      return;
    const Allocation *device = &context.memory.holding(Place::Device, pointerTo(address), bytes);
    context.queue.submit(stream,
                         {[=] { std::memset(pointerTo(address), value, bytes); }, {device}});
  });
}

} // namespace voltaic::standin
