#include "test/standin/Garbage.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

namespace voltaic::standin {
namespace {

/// A prime, so that the pattern lines up with no tile.
constexpr size_t kPoolWords = 16381;

std::vector<float> makePool() {
  std::mt19937 random;
  std::vector<float> pool(kPoolWords);
  for (float &word : pool) {
    constexpr uint32_t kSignAndFraction = 0x807fffff;
    const auto bits = static_cast<uint32_t>(random() & kSignAndFraction);
    word = random() % 16 == 0 ? std::numeric_limits<float>::quiet_NaN()
                              : std::bit_cast<float>(bits | std::bit_cast<uint32_t>(0x1p20f));
  }
  return pool;
}

} // namespace

void fillWithGarbage(std::span<std::byte> memory) {
  // Copying is faster than drawing, and shared memory is filled for every block.
  static const std::vector<float> &pool = *new std::vector<float>(makePool());
  static std::minstd_rand random;
  while (!memory.empty()) {
    const auto source = std::as_bytes(std::span(pool).subspan(random() % kPoolWords));
    const size_t bytes = std::min(memory.size(), source.size());
    std::memcpy(memory.data(), source.data(), bytes);
    memory = memory.subspan(bytes);
  }
}

} // namespace voltaic::standin
