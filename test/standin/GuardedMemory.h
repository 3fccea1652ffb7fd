// Memory in which the sanitizer sees even a distant overrun.
#pragma once

#include <cstddef>
#include <span>

namespace voltaic::standin {

/// It starts as garbage, with a poisoned margin on each side.
class GuardedMemory {
public:
  /// The address is a multiple of `alignment`, and of no higher power of two.
  GuardedMemory(size_t bytes, size_t alignment);
  /// The addresses are never used again, so a stale pointer always faults.
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory &) = delete;
  GuardedMemory &operator=(const GuardedMemory &) = delete;

  std::span<std::byte> bytes() const { return usable; }
  /// While it is not accessible, any access is a segmentation fault.
  void setAccessible(bool accessible);

private:
  std::span<std::byte> mapping, usable;
};

} // namespace voltaic::standin
