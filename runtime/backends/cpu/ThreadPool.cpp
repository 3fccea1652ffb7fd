#include "runtime/backends/cpu/ThreadPool.h"

#include "runtime/support/Error.h"
#include "runtime/support/Processor.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <optional>
#include <system_error>

namespace voltaic::rt {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Workers spin for longer than the usual gap between two launches or two steps.
constexpr auto kSpinTime = 100us;
/// With more threads than processors, spinning only delays the thread that is waited for.
constexpr auto kCrowdedSpinTime = 1us;
constexpr auto kYieldTime = 1ms;
constexpr int kSpinsPerClockReading = 32;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

void wake(std::atomic<uint32_t> &signal) {
  uint32_t value = signal.load();
  // Adding one clears the sleepers' bit and advances the count.
  if ((value & 1) != 0 && signal.compare_exchange_strong(value, value + 1))
    syscall(SYS_futex, &signal, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

/// Spins, then yields, then sleeps until `wake(signal)`, and starts over until `ready()`.
template <typename Ready>
void await(std::atomic<uint32_t> &signal, std::chrono::nanoseconds spinTime, Ready ready) {
  std::optional<Clock::time_point> start;
  while (true) {
    for (int spin = 0; spin < kSpinsPerClockReading; ++spin) {
      if (ready())
        return;
      relax();
    }
    const auto now = Clock::now();
    if (!start)
      start = now;
    if (now - *start > spinTime + kYieldTime) {
      const uint32_t value = signal.fetch_or(1) | 1;
      if (!ready())
        syscall(SYS_futex, &signal, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
      start.reset();
    } else if (now - *start > spinTime) {
      std::this_thread::yield();
    }
  }
}

constexpr uint32_t firstOf(uint64_t range) { return static_cast<uint32_t>(range); }
constexpr uint32_t endOf(uint64_t range) { return static_cast<uint32_t>(range >> 32); }
constexpr bool isEmpty(uint64_t range) { return firstOf(range) == endOf(range); }

enum class Side { Front, Back };

/// A claim that began during an earlier launch and succeeds in a later one is a valid claim on
/// the later one, because the job is read only afterwards.
std::optional<uint32_t> claim(std::atomic<uint64_t> &range, Side side) {
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (!isEmpty(seen)) {
    const uint64_t rest = side == Side::Front ? seen + 1 : seen - (uint64_t{1} << 32);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire,
                                    std::memory_order_relaxed))
      return side == Side::Front ? firstOf(seen) : endOf(rest);
  }
  return std::nullopt;
}

void runTile(const ThreadPool::Job &job, int64_t tile, int worker) {
  job.kernel(job.arguments, tile, job.scratch + worker * job.scratchStride);
}

size_t checkedCount(int threads) {
  if (threads < 0 || threads > kMaxThreads)
    fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads);
  return threads == 0 ? defaultThreadCount() : threads;
}

} // namespace

ThreadPool::ThreadPool(int threads)
    : slots(checkedCount(threads)),
      spinTime(size() > availableProcessors() ? kCrowdedSpinTime : kSpinTime) {
  resetFloatingPointMode();
  try {
    for (int worker = 1; worker < size(); ++worker)
      workers.emplace_back([this, worker] { serve(worker); });
  } catch (const std::system_error &error) {
    stop();
    fail("cannot start {} threads: {}", size(), error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping.store(true);
  wake(workSignal);
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::run(const Job &job, int64_t tiles) {
  const int64_t count = size();
  if (tiles <= 1 || count == 1) {
    for (int64_t tile = 0; tile < tiles; ++tile)
      runTile(job, tile, 0);
    return;
  }

  unfinished.store(static_cast<uint32_t>(tiles), std::memory_order_relaxed);
  // Rounding up gives the calling thread, which starts soonest, the first and largest range.
  const auto boundary = [&](int64_t worker) -> uint64_t {
    return (tiles * worker + count - 1) / count;
  };
  for (int64_t worker = count - 1; worker >= 0; --worker) {
    slots[worker].job = job;
    slots[worker].range.store(boundary(worker) | boundary(worker + 1) << 32,
                              std::memory_order_release);
  }
  // No fence is needed: a worker that falls asleep just now only loses this launch's tiles to
  // the others, and is woken by the next.
  wake(workSignal);

  work(0);
  await(doneSignal, spinTime, [&] { return unfinished.load() == 0; });
}

void ThreadPool::serve(int worker) {
  resetFloatingPointMode();
  while (!stopping.load()) {
    work(worker);
    await(workSignal, spinTime,
          [&] { return !isEmpty(slots[worker].range.load()) || stopping.load(); });
  }
}

void ThreadPool::work(int worker) {
  Slot &own = slots[worker];
  uint32_t done = 0;
  while (const auto tile = claim(own.range, Side::Front)) {
    runTile(own.job, *tile, worker);
    ++done;
  }
  if (done != 0)
    report(done);

  for (int distance = 1; distance < size(); ++distance) {
    Slot &victim = slots[(worker + distance) % size()];
    // Tiles in the worker's own slot mean that the next launch has begun, so stealing stops.
    while (isEmpty(own.range.load(std::memory_order_relaxed))) {
      const auto tile = claim(victim.range, Side::Back);
      if (!tile)
        break;
      runTile(victim.job, *tile, worker);
      report(1);
    }
  }
}

void ThreadPool::report(uint32_t tiles) {
  if (unfinished.fetch_sub(tiles) == tiles)
    wake(doneSignal);
}

} // namespace voltaic::rt
