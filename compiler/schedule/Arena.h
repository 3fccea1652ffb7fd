// Allocates offsets in one block of memory, at compile time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace voltaic::schedule {

/// The allocator takes the first gap that fits, which tends to reuse memory that is still in cache.
class Arena {
public:
  int64_t firstFit(int64_t size) const {
    int64_t offset = 0;
    for (auto [start, end] : occupied) {
      if (start - offset >= size)
        break;
      offset = end;
    }
    return offset;
  }

  int64_t allocate(int64_t size) {
    int64_t offset = firstFit(size);
    occupied[offset] = offset + size;
    highest = std::max(highest, offset + size);
    return offset;
  }

  void release(int64_t offset) { occupied.erase(offset); }
  int64_t peak() const { return highest; }

private:
  std::map<int64_t, int64_t> occupied;
  int64_t highest = 0;
};

} // namespace voltaic::schedule
