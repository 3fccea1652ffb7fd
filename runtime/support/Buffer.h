#pragma once

#include "runtime/support/Bytes.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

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
