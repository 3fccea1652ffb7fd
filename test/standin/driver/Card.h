// The GPU that the stand-in claims to be: an RTX 4060, unless settings say otherwise.
#pragma once

#include "test/standin/Ptx.h"
#include "test/standin/Settings.h"
#include "test/standin/kernel/Grid.h"

namespace voltaic::standin::card {

/// Not the card's name, so that nobody takes its times for a GPU's.
inline constexpr std::string_view kName = "stand-in";
inline constexpr int kMultiprocessors = 24;
inline constexpr int kClockKilohertz = 2'460'000;
inline constexpr size_t kMemoryBytes = size_t{8} << 30;
inline constexpr unsigned kMaxThreads = 1024;
inline constexpr unsigned kMaxBlocks = 0x7fffffff;
inline constexpr unsigned kDefaultSharedBytes = 48 * 1024;

inline int driverVersion() { return numberSetting("DRIVER_VERSION").value_or(kCudaVersion); }
inline int capability() { return numberSetting("CAPABILITY").value_or(89); }

/// Before this process has allocated any. A desktop and the context take the rest.
inline size_t freeBytes() { return numberSetting("FREE_BYTES").value_or(size_t{7} << 30); }

/// What a kernel can ask for.
inline unsigned mostSharedBytes() {
  switch (capability()) {
  case 80:
  case 87:
    return 163 * 1024;
  case 90:
  case 100:
    return kLargestSharedBytes;
  default:
    return capability() < 80 ? 64 * 1024 : 99 * 1024;
  }
}

} // namespace voltaic::standin::card
