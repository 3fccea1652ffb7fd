#include "runtime/backends/cpu/CpuDevice.h"

#include "runtime/abi/Pieces.h"
#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"
#include "runtime/support/LazyLibrary.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <sys/mman.h>

#include <cstring>

namespace voltaic::rt {
namespace {

/// Workers' scratch areas share no page, so prefetching in one never pulls lines from another.
constexpr size_t kPage = 4096;

using Clock = std::chrono::steady_clock;

int slowThreads() {
  const std::string given = environmentValue("VOLTAIC_SLOW_THREADS");
  const auto count = given.empty() ? 0 : parseNumber<int>(given);
  if (!count)
    fail("VOLTAIC_SLOW_THREADS is {}, but must be a whole number", excerpt(given));
  return *count;
}

std::unique_ptr<OneDnn> openOneDnn(int threads) {
  static const LazyLibrary plugin(
      "libvoltaic-onednn.so", "`--kernels onednn` needs oneDNN: run tools/setup, and build again");
  return std::unique_ptr<OneDnn>(
      plugin.find<decltype(voltaicOpenOneDnn)>("voltaicOpenOneDnn")(threads));
}

void runOnOneDnnThreads(OneDnn &threads, const ThreadPool::Job &job, int64_t tiles) {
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

/// Takes all the pages of `memory` from the system. Left to the kernels, several threads would wait
/// for one huge page to be cleared, since their tiles share it.
void populate(const Buffer &memory, ThreadPool &pool) {
  constexpr size_t kPiece = 4 << 20;
  pool.forEach(static_cast<int64_t>(memory.size() / kPiece), [&](int64_t piece) {
    madvise(memory.data() + piece * kPiece, kPiece, MADV_POPULATE_WRITE);
  });
}

} // namespace

CpuDevice::CpuDevice(const Artifact &artifact, int threads)
    : Device(artifact), pool(threads, slowThreads()),
      scratchStride(roundUp(artifact.variant().scratch_bytes, kPage)),
      state(artifact.variant().state_bytes), arena(artifact.variant().arena_bytes),
      scratch(scratchStride * pool.size()) {
  description = {"cpu", "CPU", artifact.variant().name, state.size(), arena.size(), pool.size()};
  for (const auto &site : artifact.variant().launches)
    launchSites.push_back({site->kernel, site->file, site->line, site->flops, site->traffic});
  if (artifact.manifest().kernels == schema::Kernels::OneDnn)
    oneDnn = openOneDnn(pool.size());
}

void CpuDevice::copyState(std::byte *to, const std::byte *from) {
  constexpr size_t kPiece = 256 << 10;
  pool.forEach(static_cast<int64_t>(roundUp(state.size(), kPiece) / kPiece), [&](int64_t piece) {
    const size_t offset = piece * kPiece;
    std::memcpy(to + offset, from + offset, std::min(kPiece, state.size() - offset));
  });
}

void CpuDevice::releaseHostMemory() {
  oneDnn.reset();
  for (Buffer *memory : {&state, &arena, &scratch})
    *memory = {};
}

void CpuDevice::invoke(uint32_t entry, const void *const *inputs, void *const *outputs) {
  // The calling thread computes tiles too, and a library may have changed its rounding mode.
  resetFloatingPointMode();
  // Training writes all of the state, whereas inference never touches the optimizer's.
  if (artifact().manifest().entries[entry]->kind == schema::EntryKind::InitOptimizer)
    populate(state, pool);
  const voltaic_call_v1_t call{state.data(), arena.data(), inputs, outputs, launch, this};
  artifact().code(entry)(&call);
}

void CpuDevice::launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                       int64_t tiles) {
  CpuDevice &device = *static_cast<CpuDevice *>(self);
  const ThreadPool::Job job{kernel, arguments, device.scratch.data(), device.scratchStride,
                            site >> schema::kHalvingsBit};
  site %= 1U << schema::kHalvingsBit;
  if (device.observer)
    device.observer(site, device.timeJob(site, job, tiles));
  else
    device.runJob(site, job, tiles);
}

void CpuDevice::runJob(uint32_t site, const ThreadPool::Job &job, int64_t tiles) {
  if (!job.kernel)
    oneDnn->run(*artifact().variant().launches[site]->onednn, job.arguments, tiles);
  else if (oneDnn && tiles > 1)
    runOnOneDnnThreads(*oneDnn, job, tiles);
  else
    pool.run(job, tiles);
}

LaunchTime CpuDevice::timeJob(uint32_t site, const ThreadPool::Job &job, int64_t tiles) {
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
  runJob(site, wrapped, tiles);
  const Clock::duration elapsed = Clock::now() - start;
  // The waiting time of oneDNN's own threads cannot be measured.
  if (!job.kernel)
    return {1, elapsed};
  return {tiles << job.halvings, elapsed, elapsed - Clock::duration(timed.busy / pool.size())};
}

} // namespace voltaic::rt
