#include "runtime/backends/cpu/ThreadPool.h"
#include "runtime/abi/Pieces.h"
#include "runtime/support/Processor.h"
#include "test/runtime/Fixture.h"

#include <bit>
#include <cfenv>
#include <mutex>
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

/// The first piece and the number of pieces in each call that a launch makes, in order of pieces.
std::vector<std::pair<uint32_t, uint32_t>> callsOf(ThreadPool &pool, int64_t tiles,
                                                   uint32_t halvings) {
  struct Record {
    uint32_t halvings;
    std::mutex lock = {};
    std::vector<std::pair<uint32_t, uint32_t>> calls = {};
  } record{halvings};
  void *argument = &record;
  const auto kernel = [](void *const *arguments, int64_t tile, void *) {
    auto &[halvings, lock, calls] = *static_cast<Record *>(*arguments);
    const auto before = static_cast<uint8_t>(tile >> schema::kPiecesBeforeBit);
    const auto after = static_cast<uint8_t>(tile >> schema::kPiecesAfterBit);
    const std::scoped_lock held(lock);
    calls.emplace_back((static_cast<uint32_t>(tile) << halvings) + before,
                       (1U << halvings) - before - after);
  };
  pool.run({.kernel = kernel, .arguments = &argument, .halvings = halvings}, tiles);
  std::ranges::sort(record.calls);
  return record.calls;
}

TEST(ThreadPool, RunsEveryPieceOnceAndOnlyInHalvesOfHalves) {
  std::mt19937 random(1);
  for (int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads, threads / 2);
    for (int launch = 0; launch < 300; ++launch) {
      const uint32_t tiles = random() % 40;
      const uint32_t halvings = random() % (schema::kMaxHalvings + 1);
      uint32_t next = 0;
      for (const auto [first, count] : callsOf(pool, tiles, halvings)) {
        ASSERT_EQ(first, next);
        ASSERT_TRUE(std::has_single_bit(count) && first % count == 0) << first << ", " << count;
        next += count;
      }
      ASSERT_EQ(next, tiles << halvings);
    }
  }
}

TEST(ThreadPool, BeginsWithWholeTilesAndEndsWithSinglePieces) {
  ThreadPool pool(2);
  const auto calls = callsOf(pool, 16, 3);
  EXPECT_THAT(calls, testing::Contains(testing::Pair(testing::_, 8)).Times(testing::Ge(10)));
  EXPECT_THAT(calls, testing::Contains(testing::Pair(testing::_, 1)).Times(testing::Ge(8)));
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
  EXPECT_FAILS(const ThreadPool pool(2, 2), "from 0 to 1 can be slow, not 2");
}

} // namespace
} // namespace voltaic::rt
