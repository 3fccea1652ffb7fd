#include "runtime/backends/cpu/ThreadPool.h"

#include "runtime/abi/Pieces.h"
#include "runtime/support/Error.h"
#include "runtime/support/Processor.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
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
/// The speed of an efficiency core of a 12th-generation Core i7, beside a performance core.
constexpr double kSlowSpeed = 0.4;
/// A claim is at most one part in this many of what is left in a range. A slow core then finishes
/// its part in about the time that a fast one needs for the rest.
constexpr uint32_t kPartsOfRange = 3;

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

/// The pieces from `first` up to `end`, in the one word that workers compete for.
struct Unclaimed {
  uint64_t first : 30;
  uint64_t end : 30;
  uint64_t halvings : 4;
};

bool isEmpty(uint64_t range) {
  const auto left = std::bit_cast<Unclaimed>(range);
  return left.first == left.end;
}

/// The most pieces to take from a range with `left` in it.
uint32_t largestClaim(uint32_t left, uint32_t halvings) {
  return std::bit_floor(std::clamp(left / kPartsOfRange, 1U, 1U << halvings));
}

enum class Side { Front, Back };

struct Claim {
  int64_t tile;
  uint32_t pieces;
};

/// A claim that began during an earlier launch and succeeds in a later one is a valid claim on
/// the later one, because the job is read only afterwards.
std::optional<Claim> claim(std::atomic<uint64_t> &range, Side side) {
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (!isEmpty(seen)) {
    auto left = std::bit_cast<Unclaimed>(seen);
    // Pieces are halves of halves, so a claim starts at a multiple of its size.
    const uint32_t edge = side == Side::Front ? left.first : left.end;
    const uint32_t pieces =
        1U << std::countr_zero(edge | largestClaim(left.end - left.first, left.halvings));
    const uint32_t first = side == Side::Front ? edge : edge - pieces;
    if (side == Side::Front)
      left.first += pieces;
    else
      left.end -= pieces;
    if (range.compare_exchange_weak(seen, std::bit_cast<uint64_t>(left), std::memory_order_acquire,
                                    std::memory_order_relaxed))
      return Claim{schema::tileOfPieces(first, pieces, left.halvings), pieces};
  }
  return std::nullopt;
}

size_t checkedCount(int threads) {
  if (threads < 0 || threads > kMaxThreads)
    fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads);
  return threads == 0 ? defaultThreadCount() : threads;
}

} // namespace

ThreadPool::ThreadPool(int threads, int slowThreads)
    : slots(checkedCount(threads)),
      spinTime(size() > availableProcessors() ? kCrowdedSpinTime : kSpinTime),
      firstSlowWorker(size() - slowThreads) {
  if (slowThreads < 0 || slowThreads >= size())
    fail("of {} threads, from 0 to {} can be slow, not {}", size(), size() - 1, slowThreads);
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

  const int64_t pieces = tiles << job.halvings;
  unfinished.store(static_cast<uint32_t>(pieces), std::memory_order_relaxed);
  // Ranges meet between the largest claims, which would otherwise have to start small.
  const int64_t grain = largestClaim(pieces / count, job.halvings);
  // Rounding up gives the calling thread, which starts soonest, the first and largest range.
  const auto boundary = [&](int64_t worker) -> uint64_t {
    return (pieces / grain * worker + count - 1) / count * grain;
  };
  for (int64_t worker = count - 1; worker >= 0; --worker) {
    slots[worker].job = job;
    const Unclaimed own{boundary(worker), boundary(worker + 1), job.halvings};
    slots[worker].range.store(std::bit_cast<uint64_t>(own), std::memory_order_release);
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
  while (const auto taken = claim(own.range, Side::Front)) {
    runTile(own.job, taken->tile, worker);
    done += taken->pieces;
  }
  if (done != 0)
    report(done);

  for (int distance = 1; distance < size(); ++distance) {
    Slot &victim = slots[(worker + distance) % size()];
    // Tiles in the worker's own slot mean that the next launch has begun, so stealing stops.
    while (isEmpty(own.range.load(std::memory_order_relaxed))) {
      const auto taken = claim(victim.range, Side::Back);
      if (!taken)
        break;
      runTile(victim.job, taken->tile, worker);
      report(taken->pieces);
    }
  }
}

void ThreadPool::runTile(const Job &job, int64_t tile, int worker) const {
  const bool isSlow = worker >= firstSlowWorker;
  const Clock::time_point start = isSlow ? Clock::now() : Clock::time_point();
  job.kernel(job.arguments, tile, job.scratch + worker * job.scratchStride);
  if (isSlow)
    for (const auto end = start + (Clock::now() - start) / kSlowSpeed; Clock::now() < end;)
      relax();
}

void ThreadPool::report(uint32_t pieces) {
  if (unfinished.fetch_sub(pieces) == pieces)
    wake(doneSignal);
}

} // namespace voltaic::rt
