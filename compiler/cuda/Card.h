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
  int64_t multiprocessors;
  /// Of one multiprocessor.
  int64_t sharedFloats;
  int64_t threads;

  /// A100 for `sm_80`, H100 for `sm_90` and `sm_100`, and RTX 4060 for the rest.
  static Card typicalOf(int architecture) {
    constexpr int64_t kKibibyte = 1024 / 4;
    if (architecture == 80)
      return {108, 164 * kKibibyte, 2048};
    if (architecture / 10 == 9 || architecture / 10 == 10)
      return {132, 228 * kKibibyte, 2048};
    return {24, 100 * kKibibyte, 1536};
  }
};

} // namespace voltaic::cuda
