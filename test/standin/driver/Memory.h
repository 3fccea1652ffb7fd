// A context's allocations. As with a real driver, one address serves both host and device.
#pragma once

#include "test/standin/GuardedMemory.h"

#include <map>
#include <memory>
#include <vector>

namespace voltaic::standin {

enum class Place { Device, Pinned };

struct Allocation : GuardedMemory {
  Allocation(Place place, size_t bytes);

  Place place;
};

class Memory {
public:
  std::byte *allocate(Place place, size_t bytes);
  void release(const Allocation &allocation);
  size_t freeBytes() const;
  std::vector<std::span<std::byte>> deviceBlocks() const;

  /// The allocation that holds the address or ends at it, or null.
  const Allocation *find(const void *address) const;
  /// Fails unless an allocation in `place` starts at the address.
  const Allocation &startingAt(Place place, const void *address) const;
  /// Fails unless one allocation in `place` holds the whole range.
  const Allocation &holding(Place place, const void *address, size_t bytes) const;

  /// Device memory can be touched only while one of these lives.
  class DeviceAccess {
  public:
    explicit DeviceAccess(Memory &memory) : memory(memory) { memory.setDeviceAccessible(true); }
    ~DeviceAccess() { memory.setDeviceAccessible(false); }

  private:
    Memory &memory;
  };

private:
  void setDeviceAccessible(bool accessible);

  std::map<const void *, std::unique_ptr<Allocation>> allocations;
  size_t deviceBytes = 0;
};

} // namespace voltaic::standin
