// What planning knows of a GPU. Nothing here can change a result.
#pragma once

#include <cstdint>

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
  int64_t multiprocessors;
  /// The shared memory and the threads of one multiprocessor.
  int64_t sharedBytes;
  int64_t threads;
  /// The iterations of a scan run in parallel only while each temporary stays this small.
  int64_t maxParallelElements = int64_t{1} << 24;
  /// Unless it is 0, this is the memory budget of a program that sets none.
  int64_t freeBytes = 0;

  /// The occupancy that shared memory allows, in blocks of `bytes` each. The driver adds 1 KiB of
  /// its own to each block, and rounds up to 128 bytes.
  int64_t blocksThatFit(int64_t bytes) const {
    return sharedBytes / ((bytes + 1024 + 127) / 128 * 128);
  }

  /// Describes an A100 for `sm_80`, an H100 for `sm_90` and `sm_100`, and otherwise an RTX 4060.
  static GpuTarget typicalOf(int architecture) {
    constexpr int64_t kKibibyte = 1024;
    if (architecture == 80)
      return {architecture, 108, 164 * kKibibyte, 2048};
    if (architecture / 10 == 9 || architecture / 10 == 10)
      return {architecture, 132, 228 * kKibibyte, 2048};
    return {architecture, 24, 100 * kKibibyte, 1536};
  }
};

} // namespace voltaic::cuda
