#include "runtime/backends/cpu/CpuBackend.h"

#include "runtime/support/LazyLibrary.h"
#include "runtime/support/Processor.h"

namespace voltaic::rt {
namespace {

/// Workers' scratch areas share no page, so prefetching in one never pulls lines from another.
constexpr size_t kPage = 4096;

using Clock = std::chrono::steady_clock;

std::unique_ptr<OneDnn> openOneDnn(int threads) {
  static const LazyLibrary plugin(
      "libvoltaic-onednn.so", "`--kernels onednn` needs oneDNN: run tools/setup, and build again");
  return std::unique_ptr<OneDnn>(
      plugin.find<decltype(voltaicOpenOneDnn)>("voltaicOpenOneDnn")(threads));
}

void shareOut(OneDnn &threads, const ThreadPool::Job &job, int64_t tiles) {
  struct Work {
    const ThreadPool::Job &job;
    int64_t tiles;
    std::atomic<int64_t> next = 0;
  } shared{job, tiles};
  const auto serve = [](void *context, int worker) {
    auto &[job, tiles, next] = *static_cast<Work *>(context);
    resetFloatingPointMode();
    for (int64_t tile = next++; tile < tiles; tile = next++)
      job.kernel(job.arguments, tile, job.scratch + worker * job.scratchStride);
  };
  threads.runOnEachThread(serve, &shared);
}

} // namespace

CpuBackend::CpuBackend(const Artifact &artifact, ThreadPool &pool)
    : artifact(artifact), pool(pool),
      scratchStride((artifact.variant().scratch_bytes + kPage - 1) / kPage * kPage),
      state(artifact.variant().state_bytes), arena(artifact.variant().arena_bytes),
      scratch(scratchStride * pool.size()) {
  for (const auto &site : artifact.variant().launches)
    sites.push_back({site->kernel, site->file, site->line, site->flops, site->traffic});
  if (artifact.manifest().kernels == schema::Kernels::OneDnn)
    oneDnn = openOneDnn(pool.size());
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
  if (backend.observer)
    backend.observer(site, backend.runTimed(site, job, tiles));
  else
    backend.run(site, job, tiles);
}

void CpuBackend::run(uint32_t site, const ThreadPool::Job &job, int64_t tiles) {
  if (!job.kernel)
    oneDnn->run(*artifact.variant().launches[site]->onednn, job.arguments, tiles);
  else if (oneDnn && tiles > 1)
    shareOut(*oneDnn, job, tiles);
  else
    pool.run(job, tiles);
}

LaunchTime CpuBackend::runTimed(uint32_t site, const ThreadPool::Job &job, int64_t tiles) {
  struct Timed {
    const ThreadPool::Job &job;
    std::atomic<Clock::rep> busy = 0;
  } timed{job};
  void *context = &timed;
  ThreadPool::Job wrapped = job;
  if (job.kernel) {
    wrapped.arguments = &context;
    wrapped.kernel = [](void *const *arguments, int64_t tile, void *scratch) {
      auto &[job, busy] = *static_cast<Timed *>(*arguments);
      const auto start = Clock::now();
      job.kernel(job.arguments, tile, scratch);
      busy += (Clock::now() - start).count();
    };
  }
  const auto start = Clock::now();
  run(site, wrapped, tiles);
  const Clock::duration elapsed = Clock::now() - start;
  // What oneDNN does with its threads cannot be seen.
  if (!job.kernel)
    return {1, elapsed};
  return {tiles, elapsed, elapsed - Clock::duration(timed.busy / pool.size())};
}

} // namespace voltaic::rt
