// Right kernels give a GPU's results on the stand-in, and wrong ones are found out.
#include "test/standin/test/Fixture.h"

#include <cfenv>
#include <cmath>
#include <set>

namespace voltaic::standin {
namespace {

using testing::ElementsAre;

/// As in Kernels.cu.
enum Wait { kNotAtAll, kForWarp, kForBlock };

class Kernels : public StandIn {
protected:
  Words signIn(Shape shape) {
    int *log = pinnedWords(1 + size_t{shape.blocks} * shape.threads);
    ok(run("sign_in", shape, log));
    return {log + 1, log + 1 + *log};
  }

  bool swapsRightly(int distance, Wait wait) {
    const Address out = deviceWords(64);
    ok(run("swap", {1, 64, 256}, out, distance, wait));
    const Words words = read(out, 64);
    for (int thread = 0; thread < 64; ++thread)
      if (words[thread] != (thread ^ distance))
        return false;
    return true;
  }

  template <typename... Values>
  void expectFault(Result code, const char *pattern, const char *name, Shape shape,
                   Values... values) {
    expectMistake(code, pattern, [&] { return run(name, shape, values...); });
    reopen();
  }
};

TEST_F(Kernels, GetTheirArgumentsAndCoordinates) {
  const Address out = deviceWords(6);
  const struct {
    Address out;
    char slope;
    long long offset;
  } line{out, 3, 5};
  ok(run("draw", {2, 3}, char{10}, line));
  EXPECT_THAT(read(out, 6), ElementsAre(50, 80, 110, 52, 82, 112));
}

TEST_F(Kernels, RunInTheChosenOrder) {
  const auto signInUnder = [&](const char *order, Shape shape) {
    const Setting setting("ORDER", order);
    return signIn(shape);
  };
  EXPECT_THAT(signInUnder("ascending", {2, 2}), ElementsAre(0, 1, 100, 101));
  EXPECT_THAT(signInUnder("descending", {2, 2}), ElementsAre(101, 100, 1, 0));
  const Words shuffled = signInUnder("shuffle:1", {3, 70});
  EXPECT_THAT(shuffled, testing::UnorderedElementsAreArray(signInUnder("ascending", {3, 70})));
  EXPECT_EQ(shuffled, signInUnder("shuffle:1", {3, 70}));
  EXPECT_NE(shuffled, signInUnder("shuffle:2", {3, 70}));
  EXPECT_DEATH(signInUnder("upwards", {}), "VOLTAIC_STANDIN_ORDER must be");
}

TEST_F(Kernels, ChangeOrderFromLaunchToLaunch) {
  EXPECT_EQ(std::set({signIn({2, 40}), signIn({2, 40}), signIn({2, 40})}).size(), 3);
}

TEST_F(Kernels, NeedTheirBarriersInEveryOrder) {
  for (const char *order : {"ascending", "descending", "shuffle"}) {
    const Setting setting("ORDER", order);
    EXPECT_FALSE(swapsRightly(1, kNotAtAll)) << order;
    EXPECT_TRUE(swapsRightly(1, kForWarp)) << order;
    EXPECT_FALSE(swapsRightly(32, kForWarp)) << order;
    EXPECT_TRUE(swapsRightly(32, kForBlock)) << order;
  }
}

TEST_F(Kernels, ExchangeValuesWithinAWarp) {
  for (const char *optimizeAfter : {"1000000", "0"}) {
    const Setting setting("OPTIMIZE_AFTER_MS", optimizeAfter);
    reopen();
    for (int launch = 0; launch < 3; ++launch) {
      const int *out = pinnedWords(size_t{7} * 32);
      ok(run("exchange", {1, 32}, out));
      const auto lane = [&](size_t index) { return Words(out + 7 * index, out + 7 * index + 7); };
      constexpr int kEveryThird = 0x49249249;
      EXPECT_THAT(lane(1), ElementsAre(3, 1, 4, 1, kEveryThird, 0xffff, 496));
      EXPECT_THAT(lane(14), ElementsAre(11, 6, 14, 11, kEveryThird, 0xffff, 496));
      EXPECT_THAT(lane(18), ElementsAre(19, 18, 21, 18, kEveryThird, 20, 496));
    }
  }
}

TEST_F(Kernels, CalculateAsAGpuDoesWhateverTheHostsRounding) {
  const Address out = deviceWords(7);
  std::fesetround(FE_DOWNWARD);
  ok(run("calculate", {}, out, 0.0f, 0xffc00123, 0x1.000004p0f));
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(read(out, 7),
              ElementsAre(0x7fffffff, 0x7fffffff, std::bit_cast<int>(0x1p-44f),
                          std::bit_cast<int>(0x1.000004p0f / 3), INT_MAX, INT_MIN, 0));
}

TEST_F(Kernels, FindGarbageInFreshMemory) {
  const Address out = deviceWords(512);
  const Words device = read(out, 512);
  ok(run("read_shared", {2, 256, 1024}, out, 0));
  const Words shared = read(out, 512);
  for (const Words &words : {device, shared}) {
    EXPECT_THAT(words, testing::Each(testing::Ne(0)));
    EXPECT_GT(std::set(words.begin(), words.end()).size(), 256);
    EXPECT_TRUE(std::ranges::any_of(
        words, [](int word) { return std::isnan(std::bit_cast<float>(word)); }));
  }
  ok(run("index_registers", {}, out, 0));
  EXPECT_THAT(read(out, 1), ElementsAre(static_cast<int>(0xaaaaaaaa)));
}

TEST_F(Kernels, MustAllReachOneBarrier) {
  expectFault(kLaunchFailed, "`leave_before_barrier`, block 0, thread 0 .* thread 40 has exited",
              "leave_before_barrier", {1, 64});
  expectFault(kLaunchFailed, "but thread 32 waits at __syncthreads on line", "split_barrier",
              {1, 64});
}

TEST_F(Kernels, MustAllReachACollective) {
  ok(run("shuffle", {1, 32}, 16, 0xffff, 15, 32));
  expectFault(kLaunchFailed, "__shfl_sync .* thread 16 has exited", "shuffle", {1, 32}, 16, ~0, 0,
              32);
  expectFault(kLaunchFailed, "reads lane 16", "shuffle", {1, 32}, 16, 0xffff, 16, 32);
  expectFault(kLaunchFailed, "thread 16 .* its own lane", "shuffle", {1, 32}, 17, 0xffff, 0, 32);
  expectFault(kLaunchFailed, "only 8 lanes", "shuffle", {1, 40}, 40, ~0, 0, 32);
  expectFault(kLaunchFailed, "width of 12", "shuffle", {1, 32}, 32, ~0, 0, 12);
  expectFault(kLaunchFailed, "__syncwarp .* thread 16 waits at __ballot_sync", "mix_collectives",
              {1, 32});
}

TEST_F(Kernels, ReportAFailedAssertionAndLeaveNoTrace) {
  expectFault(kAssert, "`insist`, block 2, thread 5 .* `blockIdx.x != 2 .*` failed on line",
              "insist", {4, 64});
  EXPECT_TRUE(swapsRightly(32, kForBlock));
}

TEST_F(Kernels, CannotBeGivenAHostPointer) {
  int word = 0;
  expectFault(kIllegalAddress, "argument 0 of `set`", "set", {}, &word, 1);
}

TEST_F(Kernels, StayInsideTheirMemory) {
  const Address out = deviceWords(127);
  EXPECT_DEATH(run("set", {2, 64}, out, 1), "WRITE of size 4.*`set`, block 1, thread 63");
  ok(run("read_shared", {1, 3, 12}, out, 0));
  EXPECT_DEATH(run("read_shared", {1, 4, 12}, out, 0), "READ of size 4.*thread 3 .* 12 bytes");
  EXPECT_DEATH(run("read_shared", {1, 1, 12}, out, -1), "READ of size 4");
  EXPECT_DEATH(run("load_vector", {}, out, out, 124 * 4), "READ of size 16");
  EXPECT_DEATH(run("load_shared_vector", {1, 1, 12}, out, 2), "READ of size [48]");
  EXPECT_DEATH(run("index_registers", {}, out, 4), "index 4 out of bounds.*`index_registers`");
}

TEST_F(Kernels, AlignTheirVectors) {
  ok(run("load_vector", {}, deviceWords(4), deviceWords(8), 16));
  ok(run("load_shared_vector", {1, 1, 16}, deviceWords(2), 2));
  expectFault(kMisalignedAddress, "`load_vector`.* aligned to 16", "load_vector", {},
              deviceWords(4), deviceWords(8), 8);
  expectFault(kMisalignedAddress, "aligned to 16", "load_vector", {}, deviceWords(8) + 8,
              deviceWords(4), 0);
  expectFault(kMisalignedAddress, "aligned to 8", "load_shared_vector", {1, 1, 16}, deviceWords(2),
              1);
}

TEST_F(Kernels, AvoidUndefinedArithmetic) {
  const Address out = deviceWords(1);
  ok(run("combine", {}, out, 1 << 15, 1, 31));
  EXPECT_DEATH(run("combine", {}, out, 1 << 16, 1, 0), "signed integer overflow.*`combine`");
  EXPECT_DEATH(run("combine", {}, out, 1, 0, 0), "division by zero");
  EXPECT_DEATH(run("combine", {}, out, 1, 1, 32), "shift exponent 32");
}

TEST_F(Kernels, KeepToTheCardsLimits) {
  const Address out = deviceWords(1024);
  const auto readShared = [&](Shape shape) { return run("read_shared", shape, out, 0); };
  const auto allowShared = [&](int bytes) {
    return cuFuncSetAttribute(function("read_shared"), FunctionAttribute::MaxDynamicSharedBytes,
                              bytes);
  };
  ok(readShared({1, 1024, 48 * 1024}));
  expectMistake(kInvalidValue, "1025 threads", [&] { return readShared({1, 1025, 8192}); });
  expectMistake(kInvalidValue, "0 blocks", [&] { return readShared({0, 1, 4}); });
  expectMistake(kInvalidValue, "bounds__ allow 64", [&] { return run("set", {1, 65}, out, 0); });
  expectMistake(kInvalidValue, "allows 49152", [&] { return readShared({1, 1, 48 * 1024 + 1}); });
  expectMistake(kInvalidValue, "card has 101376", [&] { return allowShared(99 * 1024 + 1); });
  ok(allowShared(99 * 1024));
  ok(readShared({1, 1, 99 * 1024}));
}

TEST_F(Kernels, AreRefusedIfTheHostWouldMisreadThem) {
  const auto expectRefused = [&](const char *pattern, const char *source) {
    expectMistake(kInvalidPtx, pattern, [&] { return load(source); });
  };
  expectRefused("line 2: shared memory must be", "// __shared__\n__shared__ float tile[4];");
  expectRefused("a kernel must begin with", "__global__ void mangled() {}");
  expectRefused("no member named 'y'", R"(extern "C" __global__ void k() { threadIdx.y; })");
  expectRefused("take 4100 bytes",
                R"(struct S { int a[1024]; }; extern "C" __global__ void k(char, S) {})");
}

} // namespace
} // namespace voltaic::standin
