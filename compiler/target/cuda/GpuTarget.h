// What planning knows of a GPU. Nothing here can change a result.
#pragma once

#include <cstdint>
#include <string_view>

namespace voltaic::cuda {

inline constexpr int64_t kWarp = 32;
/// The elements in one vector load.
inline constexpr int64_t kVector = 4;
/// The threads in a block of any kernel but a lone GEMM.
inline constexpr int64_t kBlockThreads = 256;
/// The shared memory that one block can have on every GPU that we support.
inline constexpr int64_t kMaxSharedBytes = int64_t{96} * 1024;

struct GpuTarget {
  /// The compute capability, such as 89.
  int architecture;
  /// The card whose published figures follow.
  std::string_view card;
  int64_t multiprocessors;
  /// The shared memory and the threads of one multiprocessor.
  int64_t sharedBytes;
  int64_t threads;
  /// The size of the level-2 cache, and the bandwidth of the DRAM behind it.
  int64_t cacheBytes;
  double dramBytesInSecond;
  /// The boost clock.
  double cyclesInSecond;
  /// The products of bytes that `mma.sync` adds up in a cycle on one multiprocessor.
  double int8ProductsInCycle = 1024;

  /// The shared memory in which a block may keep the tiles of a region's tensors.
  int64_t regionBytes = kMaxSharedBytes * 2 / 3;
  /// Work is taken in serial pieces where that keeps a temporary from growing past this size.
  int64_t maxTemporaryBytes = int64_t{64} << 20;
  /// Unless it is 0, this is the memory budget of a program that sets none.
  int64_t freeBytes = 0;

  /// The occupancy that shared memory allows, in blocks of `bytes` each. The driver adds 1 KiB of
  /// its own to each block, and rounds up to 128 bytes.
  int64_t blocksThatFit(int64_t bytes) const {
    return sharedBytes / ((bytes + 1024 + 127) / 128 * 128);
  }

  /// Describes an A100 for `sm_80`, an H100 for `sm_90` and `sm_100`, and otherwise an RTX 4060.
  static GpuTarget typicalOf(int architecture) {
    constexpr int64_t kKiB = 1024;
    constexpr int64_t kMiB = kKiB * kKiB;
    if (architecture == 80)
      return {architecture, "A100 40GB", 108, 164 * kKiB, 2048, 40 * kMiB, 1555e9, 1.41e9, 2048};
    if (architecture / 10 == 9 || architecture / 10 == 10)
      return {architecture, "H100 SXM", 132, 228 * kKiB, 2048, 50 * kMiB, 3350e9, 1.98e9, 2560};
    return {architecture, "RTX 4060", 24, 100 * kKiB, 1536, 24 * kMiB, 272e9, 2.46e9};
  }
};

} // namespace voltaic::cuda
