#include "runtime/core/CpuBackend.h"

#include "runtime/core/Processor.h"

namespace voltaic::rt {
namespace {

/// Workers' scratch areas share no page, so prefetching in one never pulls lines from another.
constexpr size_t kPage = 4096;

} // namespace

CpuBackend::CpuBackend(const Artifact &artifact, ThreadPool &pool)
    : artifact(artifact), pool(pool),
      scratchStride((artifact.variant().scratch_bytes + kPage - 1) / kPage * kPage),
      state(artifact.variant().state_bytes), arena(artifact.variant().arena_bytes),
      scratch(scratchStride * pool.size()) {
  for (const auto &site : artifact.variant().launches)
    sites.push_back({site->kernel, site->file, site->line, site->flops, site->traffic});
}

void CpuBackend::invoke(uint32_t entry, const void *const *inputs, void *const *outputs) {
  // The caller computes tiles too, and any library that it has used may have changed its mode.
  resetFloatingPointMode();
  const voltaic_call_v1_t call{state.data(), arena.data(), inputs, outputs, launch, this};
  artifact.code(entry)(&call);
}

void CpuBackend::launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                        int64_t tiles) {
  CpuBackend &backend = *static_cast<CpuBackend *>(self);
  const ThreadPool::Job job{kernel, arguments, backend.scratch.data(), backend.scratchStride};
  if (!backend.observer) {
    backend.pool.run(job, tiles);
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  backend.pool.run(job, tiles);
  backend.observer(site, tiles, std::chrono::steady_clock::now() - start);
}

} // namespace voltaic::rt
