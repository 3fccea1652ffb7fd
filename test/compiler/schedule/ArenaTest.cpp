#include "compiler/schedule/Arena.h"

#include "test/compiler/support/Dice.h"

#include <gtest/gtest.h>

namespace voltaic::schedule {
namespace {

TEST(Arena, TakesTheLowestOffsetThatFits) {
  testing::Dice dice(1);
  Arena arena;
  std::vector<bool> isTaken(1 << 14);
  std::vector<std::pair<int64_t, int64_t>> blocks;
  int64_t peak = 0;
  for (int step = 0; step < 5000; ++step) {
    if (dice.below(100) < std::ssize(blocks)) {
      const auto block = blocks.begin() + dice.below(std::ssize(blocks));
      arena.release(block->first);
      std::fill_n(isTaken.begin() + block->first, block->second, false);
      blocks.erase(block);
      continue;
    }
    const int64_t size = dice.between(1, 9);
    const auto gap = std::search_n(isTaken.begin(), isTaken.end(), size, false);
    const int64_t offset = gap - isTaken.begin();
    ASSERT_EQ(arena.allocate(size), offset) << "step " << step;
    std::fill_n(gap, size, true);
    blocks.emplace_back(offset, size);
    peak = std::max(peak, offset + size);
  }
  EXPECT_EQ(arena.peak(), peak);
}

} // namespace
} // namespace voltaic::schedule
