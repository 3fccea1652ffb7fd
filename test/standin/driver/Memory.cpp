#include "test/standin/driver/Memory.h"

#include "test/standin/Failure.h"
#include "test/standin/driver/Card.h"
#include "test/standin/driver/Counts.h"

#include <algorithm>

namespace voltaic::standin {
namespace {

/// All that the driver promises.
constexpr size_t kAlignment = 256;

/// A card hands out large allocations in whole pages.
size_t footprint(size_t bytes) {
  constexpr size_t kPageBytes = 2 << 20;
  return bytes + -bytes % (bytes > kPageBytes / 2 ? kPageBytes : kAlignment);
}

std::string_view nameOf(Place place) { return place == Place::Device ? "device" : "pinned"; }

} // namespace

Allocation::Allocation(Place place, size_t bytes)
    : GuardedMemory(bytes, kAlignment), place(place) {}

std::byte *Memory::allocate(Place place, size_t bytes) {
  if (bytes == 0)
    fail(kInvalidValue, "an allocation cannot be empty");
  if (place == Place::Device && std::max(bytes, footprint(bytes)) > freeBytes())
    throw Failure{kOutOfMemory};

  auto allocation = std::make_unique<Allocation>(place, bytes);
  if (place == Place::Device) {
    allocation->setAccessible(false);
    deviceBytes += footprint(bytes);
    counts().peakDeviceBytes = std::max<int64_t>(counts().peakDeviceBytes, deviceBytes);
  }
  std::byte *address = allocation->bytes().data();
  allocations.emplace(address, std::move(allocation));
  return address;
}

void Memory::release(const Allocation &allocation) {
  if (allocation.place == Place::Device)
    deviceBytes -= footprint(allocation.bytes().size());
  allocations.erase(allocation.bytes().data());
}

size_t Memory::freeBytes() const { return std::max(card::freeBytes(), deviceBytes) - deviceBytes; }

std::vector<std::span<std::byte>> Memory::deviceBlocks() const {
  std::vector<std::span<std::byte>> blocks;
  for (const auto &[address, allocation] : allocations)
    if (allocation->place == Place::Device)
      blocks.push_back(allocation->bytes());
  return blocks;
}

const Allocation *Memory::find(const void *address) const {
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return nullptr;
  const Allocation &candidate = *std::prev(after)->second;
  return address <= std::to_address(candidate.bytes().end()) ? &candidate : nullptr;
}

const Allocation &Memory::startingAt(Place place, const void *address) const {
  const Allocation &allocation = holding(place, address, 0);
  if (allocation.bytes().data() != address)
    fail(kInvalidValue, "{} is not the start of its allocation", address);
  return allocation;
}

const Allocation &Memory::holding(Place place, const void *address, size_t bytes) const {
  const Allocation *allocation = find(address);
  if (!allocation || allocation->place != place)
    fail(kInvalidValue, "{} is not in {} memory", address, nameOf(place));
  const size_t offset = static_cast<const std::byte *>(address) - allocation->bytes().data();
  if (bytes > allocation->bytes().size() - offset)
    fail(kInvalidValue, "{} bytes from offset {} overrun a {} allocation of {}", bytes, offset,
         nameOf(place), allocation->bytes().size());
  return *allocation;
}

void Memory::setDeviceAccessible(bool accessible) {
  for (const auto &[address, allocation] : allocations)
    if (allocation->place == Place::Device)
      allocation->setAccessible(accessible);
}

} // namespace voltaic::standin
