// The back end that runs an artifact's machine code on a pool of threads.
#pragma once

#include "runtime/backends/cpu/ThreadPool.h"
#include "runtime/backends/onednn/Plugin.h"
#include "runtime/exec/Device.h"

namespace voltaic::rt {

class CpuDevice final : public Device {
public:
  /// With 0 threads it takes `defaultThreadCount()`.
  explicit CpuDevice(const Artifact &artifact, int threads = 0);

  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) override;
  void importBlocks(size_t position, const BlockVisitor &fill) override;
  void exportBlocks(size_t position, const BlockVisitor &take) override;
  void copyStateTo(std::byte *hostCopy) override { copyState(hostCopy, state.data()); }
  void copyStateFrom(const std::byte *hostCopy) override { copyState(state.data(), hostCopy); }
  void releaseHostMemory() override;
  /// Measures FMAs on registers, on all threads and with the widest vectors. It takes about 0.2 s.
  double peakGflops() override;

private:
  static void launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                     int64_t tiles);
  void runJob(uint32_t site, const ThreadPool::Job &job, int64_t tiles);
  LaunchTime timeJob(uint32_t site, const ThreadPool::Job &job, int64_t tiles);
  void copyState(std::byte *to, const std::byte *from);

  ThreadPool pool;
  size_t scratchStride;
  Buffer state, arena, scratch;
  /// Is loaded only for an artifact that calls oneDNN, whose threads then replace the pool's.
  std::unique_ptr<OneDnn> oneDnn;
};

} // namespace voltaic::rt
