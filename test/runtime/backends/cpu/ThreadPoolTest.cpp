#include "runtime/backends/cpu/ThreadPool.h"
#include "runtime/support/Processor.h"
#include "test/runtime/Fixture.h"

#include <cfenv>
#include <set>

namespace voltaic::rt {
namespace {

TEST(ThreadPool, RunsEveryTileOnceBeforeReturning) {
  std::mt19937 random(1);
  for (int threads : {1, 2, 3, 6, 17}) {
    ThreadPool pool(threads);
    for (int launch = 0; launch < 3000; ++launch) {
      std::vector<int> visits(random() % 40);
      const int effort = 1 << random() % 10;
      pool.forEach(std::ssize(visits), [&](int64_t tile) {
        std::minstd_rand work(tile + 1);
        work.discard(effort);
        visits[tile] += work() != 0;
      });
      ASSERT_EQ(std::ranges::count(visits, 1), std::ssize(visits)) << threads << " threads";
    }
  }
}

/// Gives each thread one tile, by holding the tiles open until all have begun.
template <typename Body>
void onEveryThread(ThreadPool &pool, Body body) {
  std::atomic<int> begun = 0;
  pool.forEach(pool.size(), [&](int64_t tile) {
    ++begun;
    while (begun < pool.size())
      std::this_thread::yield();
    body(tile);
  });
}

TEST(ThreadPool, WakesSleepingWorkersAndASleepingCaller) {
  ThreadPool pool(3);
  const auto caller = std::this_thread::get_id();
  for (int round = 0; round < 3; ++round) {
    std::vector<std::thread::id> threads(pool.size());
    onEveryThread(pool, [&](int64_t tile) {
      threads[tile] = std::this_thread::get_id();
      if (threads[tile] != caller)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    });
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), 3U);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST(ThreadPool, StealsTheTilesOfAWorkerThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.forEach(20, [&](int64_t tile) {
    while (tile == 10 && done < 19)
      std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, 20);
}

TEST(ThreadPool, EveryThreadRoundsToNearest) {
  std::fesetround(FE_UPWARD);
  ThreadPool pool(3);
  std::vector<int> modes(pool.size(), FE_UPWARD);
  onEveryThread(pool, [&](int64_t tile) { modes[tile] = std::fegetround(); });
  EXPECT_THAT(modes, testing::Each(FE_TONEAREST));
}

TEST(ThreadPool, ChecksItsSize) {
  EXPECT_THAT(ThreadPool().size(),
              testing::AllOf(testing::Ge(1), testing::Le(availableProcessors())));
  EXPECT_FAILS(const ThreadPool pool(5000), "from 1 to 1024");
}

} // namespace
} // namespace voltaic::rt
