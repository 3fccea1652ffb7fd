// What planning knows of a GPU. Nothing here can change a result.
#pragma once

#include <cstdint>

namespace voltaic::cuda {

inline constexpr int64_t kWarp = 32;
/// The floats in one vector load.
inline constexpr int64_t kVector = 4;
/// Of a kernel that is no lone contraction.
inline constexpr int64_t kBlockThreads = 256;
/// The shared memory that one block can have on every card that we support.
inline constexpr int64_t kMostSharedFloats = int64_t{96} * 1024 / 4;

struct Card {
  /// The compute capability, such as 89.
  int architecture;
  int64_t multiprocessors;
  /// Of one multiprocessor.
  int64_t sharedFloats;
  int64_t threads;
  /// A scan's turns run side by side only while a temporary of theirs stays this small: 64 MiB.
  int64_t elementsSideBySide = int64_t{1} << 24;
  /// If not 0: the memory budget of a program that has none.
  int64_t freeBytes = 0;

  /// How many blocks with `floats` of shared memory each fit in a multiprocessor's. The driver adds
  /// 1 KiB of its own to each block, and rounds up to 128 bytes.
  int64_t blocksThatFit(int64_t floats) const {
    constexpr int64_t kReserved = 256;
    constexpr int64_t kGrain = 32;
    return sharedFloats / ((floats + kReserved + kGrain - 1) / kGrain * kGrain);
  }

  /// A100 for `sm_80`, H100 for `sm_90` and `sm_100`, and RTX 4060 for the rest.
  static Card typicalOf(int architecture) {
    constexpr int64_t kKibibyte = 1024 / 4;
    if (architecture == 80)
      return {architecture, 108, 164 * kKibibyte, 2048};
    if (architecture / 10 == 9 || architecture / 10 == 10)
      return {architecture, 132, 228 * kKibibyte, 2048};
    return {architecture, 24, 100 * kKibibyte, 1536};
  }
};

} // namespace voltaic::cuda
