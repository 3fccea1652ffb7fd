#pragma once

#include "runtime/backends/onednn/Plugin.h"
#include "runtime/exec/Artifact.h"
#include "runtime/exec/Backend.h"
#include "runtime/exec/ThreadPool.h"
#include "runtime/support/Buffer.h"

namespace voltaic::rt {

/// Runs an artifact's machine code on a pool of threads.
class CpuBackend final : public Backend {
public:
  /// `pool` must outlive it.
  CpuBackend(const Artifact &artifact, ThreadPool &pool);

  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) override;
  std::byte *hostState() const { return state.data(); }

private:
  static void launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                     int64_t tiles);
  void run(uint32_t site, const ThreadPool::Job &job, int64_t tiles);
  LaunchTime runTimed(uint32_t site, const ThreadPool::Job &job, int64_t tiles);

  Artifact artifact;
  ThreadPool &pool;
  size_t scratchStride;
  Buffer state, arena, scratch;
  /// Null unless the artifact calls it. Then its threads take the place of the pool's.
  std::unique_ptr<OneDnn> oneDnn;
};

} // namespace voltaic::rt
