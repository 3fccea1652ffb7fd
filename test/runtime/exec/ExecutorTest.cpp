#include "runtime/exec/Executor.h"
#include "runtime/support/Processor.h"
#include "test/runtime/Fixture.h"

#include <elf.h>

#include <cfenv>
#include <set>

namespace voltaic::rt {
namespace {

TEST(Threefry, GivesTheKnownAnswers) {
  EXPECT_EQ(threefry({0, 0}, {0, 0}), (Key{0x6b200159, 0x99ba4efe}));
  EXPECT_EQ(threefry({~0U, ~0U}, {~0U, ~0U}), (Key{0x1cb996fc, 0xbb002be7}));
  EXPECT_EQ(threefry({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}),
            (Key{0xc4923a9c, 0x483df7a0}));
}

TEST(Threefry, SplitsAsJaxDoes) {
  EXPECT_EQ(split(keyFromSeed(42), 0), (Key{1832780943, 270669613}));
  EXPECT_EQ(split(keyFromSeed(42), 1), (Key{64467757, 2916123636}));
}

TEST(Buffer, IsZeroedAndAligned) {
  for (size_t bytes : {0, 1, 4097, 3 << 20}) {
    const Buffer buffer(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % (bytes > 1 << 20 ? 2 << 20 : 64), 0U);
    EXPECT_EQ(std::count(buffer.data<char>(), buffer.data<char>() + bytes, 0), int64_t(bytes));
  }
  EXPECT_FAILS(const Buffer buffer(size_t{1} << 60), "out of memory");
}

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

using Loader = InScratchFolder;

TEST_F(Loader, PicksTheFirstVariantThatRunsHere) {
  EXPECT_EQ(Artifact::load(artifactFile()).variant().name, "plain");
  EXPECT_FAILS(Artifact::load(artifactFile(), "future"), "needs a processor with unheard_of");
  EXPECT_FAILS(Artifact::load(artifactFile(), "other"), "has no code for `other`");
}

TEST_F(Loader, RefusesOtherVersions) {
  // A library that is still loaded must not be mistaken for the next.
  const Artifact loaded = Artifact::load(artifactFile());
  EXPECT_FAILS(Artifact::load(artifactFile("other_abi")), "has ABI version 99");
  EXPECT_FAILS(Artifact::load(artifactFile("other_numerics")), "has numerics version 99");
}

TEST_F(Loader, RefusesForeignFiles) {
  EXPECT_FAILS(Artifact::load("absent.so"), "cannot read absent.so: No such file");
  EXPECT_FAILS(Artifact::load("."), "Is a directory");
  EXPECT_FAILS(Artifact::load(put("a.vt", "model a\n")), "a.vt is not a Voltaic artifact");
  EXPECT_FAILS(Artifact::load(artifactFile("foreign")), "is not a Voltaic artifact");

  std::string bytes = readFile(artifactFile());
  bytes[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_RISCV);
  EXPECT_FAILS(Artifact::fromBytes(bytes, "x.so"), "compiled for another architecture");
}

TEST_F(Loader, RefusesDamagedFiles) {
  std::string bytes = readFile(artifactFile());
  for (size_t length = 4; length < bytes.size(); length += 37)
    EXPECT_FAILS(Artifact::fromBytes(bytes.substr(0, length), "x.so"), "x.so is cut short");
  bytes[bytes.find("VTMF") - 1] = 0x7F;
  EXPECT_FAILS(Artifact::fromBytes(bytes, "x.so"), "damaged manifest");
}

TEST_F(Loader, RunsAndObservesAnArtifactWhoseFileIsGone) {
  fs::copy(artifactFile(), "copy.so");
  const Artifact artifact = Artifact::load("copy.so");
  fs::resize_file("copy.so", 0);

  ThreadPool pool(2);
  Executor executor(artifact, pool);
  setWeights(executor, line(2, 3, 1), 0);
  std::vector<std::pair<uint32_t, int64_t>> launches;
  executor.observe(
      [&](uint32_t site, const LaunchTime &time) { launches.emplace_back(site, time.tiles); });
  Call infer(artifact, schema::EntryKind::Infer);
  std::ranges::copy(std::array{1.0F, 0.0F, 1.0F, 10.0F}, infer.input<float>(0).begin());
  executor.run(infer);
  EXPECT_EQ(infer.number(0, 0), 3);
  EXPECT_EQ(infer.number(0, 1), 33);
  EXPECT_THAT(launches, ElementsAre(std::pair(7U, int64_t{2})));
  EXPECT_FAILS(const Call call(artifact, EntryKind::Generate), "has no `generate` entry");
}

using Files = InScratchFolder;

TEST_F(Files, AnUnfinishedWriteLeavesTheOldContent) {
  writeFile("a", "old");
  AtomicFile("a").write("new");
  EXPECT_EQ(readFile("a"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
  EXPECT_FAILS(writeFile("absent/a", ""), "cannot write absent/a: No such file");
}

} // namespace
} // namespace voltaic::rt
