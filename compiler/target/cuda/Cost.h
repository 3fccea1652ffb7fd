// The time that memory and launches take. These estimates serve only to compare plans.
#pragma once

#include "compiler/target/cuda/GpuTarget.h"

#include <algorithm>

namespace voltaic::cuda {

/// The FMAs that one multiprocessor starts in a cycle.
inline constexpr double kLanesInCycle = 128;
/// What one multiprocessor can draw from the level-2 cache in a cycle, while all others do.
inline constexpr double kCacheBytesInCycle = 24;

/// The time in which the whole GPU moves `bytes` through its level-2 cache.
inline double cacheCycles(double bytes, const GpuTarget &gpu) {
  return bytes / kCacheBytesInCycle / double(gpu.multiprocessors);
}

inline double dramCycles(double bytes, const GpuTarget &gpu) {
  return bytes / gpu.dramBytesInSecond * gpu.cyclesInSecond;
}

/// The share of a working set of `bytes` that the level-2 cache fails to keep. Other kernels'
/// tensors take their part of it, so misses begin at half its size.
inline double missRate(int64_t bytes, const GpuTarget &gpu) {
  return std::clamp(2 * double(bytes) / double(gpu.cacheBytes) - 1, 0.0, 1.0);
}

/// The time of a launch that keeps the multiprocessors busy for `cycles`, and moves `dramBytes`. It
/// follows the roofline, except that the shorter of the two is not hidden entirely.
inline double launchCycles(double cycles, double dramBytes, const GpuTarget &gpu) {
  constexpr double kOverhead = 4000;
  constexpr double kExposedShare = 0.25;
  double waiting = dramCycles(dramBytes, gpu);
  return kOverhead + std::max(cycles, waiting) + kExposedShare * std::min(cycles, waiting);
}

/// The time of a launch that only moves `bytes`.
inline double kernelBoundaryCycles(int64_t bytes, const GpuTarget &gpu) {
  return launchCycles(cacheCycles(double(bytes), gpu), double(bytes) * missRate(bytes, gpu), gpu);
}

} // namespace voltaic::cuda
