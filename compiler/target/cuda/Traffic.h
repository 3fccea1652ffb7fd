// The bytes that launches read and write, and which of them pass the level-2 cache into DRAM.
#pragma once

#include "compiler/target/cuda/GpuTarget.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

struct Traffic {
  int64_t launches = 0;
  int64_t flops = 0;
  /// The device memory that each launch reads and writes, with each tensor counted once.
  int64_t bytes = 0;
  /// What the cache fetches from DRAM or writes back to it meanwhile.
  int64_t dramBytes = 0;

  Traffic &operator+=(const Traffic &other);
};

/// The traffic of one launch of `kernel`, without its `dramBytes`.
Traffic trafficOf(const Task &kernel);

/// Runs the addresses of a placed entry through a model of the cache. Returns the traffic of each
/// task over all its launches in a call that follows a call of the same entry.
llvm::DenseMap<const Task *, Traffic> simulateTraffic(llvm::ArrayRef<Task> entry,
                                                      const GpuTarget &gpu);

} // namespace voltaic::cuda
