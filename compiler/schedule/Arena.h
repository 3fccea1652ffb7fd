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
    for (auto [start, end] : gaps)
      if (end - start >= size)
        return start;
    return top;
  }

  int64_t allocate(int64_t size) {
    const int64_t offset = firstFit(size);
    const int64_t end = occupied[offset] = offset + size;
    if (auto gap = gaps.extract(offset); !gap)
      top = end;
    else if (end < gap.mapped())
      gaps[end] = gap.mapped();
    highest = std::max(highest, top);
    return offset;
  }

  /// Does nothing for an offset that is not allocated.
  void release(int64_t offset) {
    const auto block = occupied.extract(offset);
    if (!block)
      return;
    int64_t end = block.mapped();
    if (const auto above = gaps.extract(end))
      end = above.mapped();
    if (const auto next = gaps.lower_bound(offset);
        next != gaps.begin() && std::prev(next)->second == offset)
      offset = gaps.extract(std::prev(next)).key();
    if (end == top)
      top = offset;
    else
      gaps[offset] = end;
  }

  int64_t peak() const { return highest; }

private:
  /// These map starts to ends. Gaps never touch, so they are far fewer than the blocks.
  std::map<int64_t, int64_t> occupied, gaps;
  /// The end of the last block.
  int64_t top = 0;
  int64_t highest = 0;
};

} // namespace voltaic::schedule
