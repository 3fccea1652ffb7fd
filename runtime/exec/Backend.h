// What an `Executor` needs of a device.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace voltaic::rt {

/// A place in an entry that launches a kernel.
struct LaunchSite {
  std::string kernel;
  /// The source that it came from. Empty if unknown.
  std::string file;
  uint32_t line = 0;
  /// For one launch: the operations of its contractions, and the bytes that it moves. 0 if unknown.
  int64_t flops = 0;
  int64_t traffic = 0;
};

struct LaunchTime {
  /// A GPU's tiles are its blocks.
  int64_t tiles = 0;
  std::chrono::nanoseconds elapsed{};
  /// The part of that for which the average CPU thread had no tile to work on.
  std::chrono::nanoseconds waiting{};
};

/// Told of each launch once it has ended. `site` indexes the executor's `sites()`.
using Observer = std::function<void(uint32_t site, const LaunchTime &)>;

/// Holds an artifact's state, which starts as zeros, and runs its entries.
class Backend {
public:
  virtual ~Backend() = default;

  /// The ports are dense buffers on the host. Returns once the outputs are there.
  virtual void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) = 0;

  std::vector<LaunchSite> sites;
  Observer observer;
};

} // namespace voltaic::rt
