// The threads that run a CPU kernel's tiles.
#pragma once

#include "runtime/abi/voltaic_abi.h"

#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>
#include <vector>

namespace voltaic::rt {

/// Persistent workers that share the tiles of one launch at a time. The calling thread is worker 0.
///
/// Each worker starts on its own contiguous range, so it meets the same data step after step, and
/// then steals from the far ends of the others'. A launch ends when its tiles are done, whoever
/// did them: a worker that the system has put aside holds up nothing that it has not begun.
///
/// As a range runs out, its tiles are taken in ever smaller pieces (guided self-scheduling). So a
/// slow core has little in hand when the others are done.
class ThreadPool {
public:
  struct Job {
    voltaic_kernel_t kernel = nullptr;
    void *const *arguments = nullptr;
    /// Worker `w` is given `scratch + w * scratchStride`.
    std::byte *scratch = nullptr;
    size_t scratchStride = 0;
    /// How often the kernel can halve a tile, as runtime/abi/Pieces.h describes.
    uint32_t halvings = 0;
  };

  /// With 0 threads it takes `defaultThreadCount()`. For benchmarks, the last `slowThreads` of them
  /// imitate efficiency cores, by running at 40% of their speed.
  explicit ThreadPool(int threads = 0, int slowThreads = 0);
  ~ThreadPool();

  int size() const { return static_cast<int>(slots.size()); }

  /// Runs every tile in [0, tiles), of fewer than 2^30 pieces. One thread may call it at a time.
  void run(const Job &job, int64_t tiles);

  /// Calls `body(tile)`, which must not throw, for every tile.
  template <typename Body>
  void forEach(int64_t tiles, Body body) {
    void *argument = &body;
    run({[](void *const *arguments, int64_t tile, void *) {
           (*static_cast<Body *>(arguments[0]))(tile);
         },
         &argument},
        tiles);
  }

private:
  // Shared variables lie two cache lines apart, because processors fetch lines in pairs.
  static constexpr size_t kIsolated = 128;

  struct alignas(kIsolated) Slot {
    /// The unclaimed pieces, as a packed `Unclaimed`.
    std::atomic<uint64_t> range{0};
    /// The job lies beside the range so that one cache miss brings both. It does not change while a
    /// claimed tile is unfinished.
    Job job;
  };

  void serve(int worker);
  void work(int worker);
  void runTile(const Job &job, int64_t tile, int worker) const;
  void report(uint32_t pieces);
  void stop();

  std::vector<Slot> slots;
  std::vector<std::thread> workers;
  std::chrono::nanoseconds spinTime;
  int firstSlowWorker;
  std::atomic<bool> stopping{false};
  // Futex words: a count that changes at each wake-up, and in bit 0 whether anyone sleeps on it.
  alignas(kIsolated) std::atomic<uint32_t> workSignal{0};
  alignas(kIsolated) std::atomic<uint32_t> doneSignal{0};
  alignas(kIsolated) std::atomic<uint32_t> unfinished{0};
};

} // namespace voltaic::rt
