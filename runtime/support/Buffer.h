// Aligned host memory, and the limit on how much of it there is.
#pragma once

#include "runtime/support/Bytes.h"

#include <cstddef>
#include <memory>
#include <span>

namespace voltaic::rt {

/// Zeroed memory, aligned to VOLTAIC_ALIGNMENT at least. Large blocks ask for huge pages.
class Buffer {
public:
  Buffer() = default;
  explicit Buffer(size_t bytes);

  template <typename T = std::byte>
  T *data() const {
    return static_cast<T *>(memory.get());
  }
  template <typename T = std::byte>
  std::span<T> as() const {
    return {data<T>(), bytes / sizeof(T)};
  }
  size_t size() const { return bytes; }

private:
  struct Release {
    size_t mappedBytes;
    void operator()(void *memory) const;
  };
  std::unique_ptr<void, Release> memory{nullptr, Release{0}};
  size_t bytes = 0;
};

/// The bytes that this machine, or this process's container, has.
uint64_t memoryLimit();

/// Throws if `what` needs more than that. The kernel would grant the request and then kill the
/// process.
void requireMemory(uint64_t bytes, std::string_view what);

} // namespace voltaic::rt
