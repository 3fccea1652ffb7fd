// The tensor-core instructions. The stand-in takes its layouts from the PTX manual, and so do the
// kernels. These tests take them from CUTLASS, so that a shared misreading would show.
#include "test/standin/test/Fixture.h"

#include <random>

namespace voltaic::standin {
namespace {

using MatrixInstructions = StandIn;

/// The shape and stride of each mode of a CuTe layout, the fastest first. They map a lane, and then
/// the number of one of its values, to a column-major index.
using Layout = std::vector<std::pair<int, int>>;

int indexIn(const Layout &layout, int lane, int value) {
  int rest = lane + 32 * value;
  int index = 0;
  for (auto [size, stride] : layout) {
    index += rest % size * stride;
    rest /= size;
  }
  return index;
}

TEST_F(MatrixInstructions, MultiplyInTheLayoutsOfCutlass) {
  // These are the figures of MMA_Traits<SM80_16x8x32_S32S8S8S32_TN>.
  const Layout leftLayout{{4, 64}, {8, 1}, {4, 16}, {2, 8}, {2, 256}};
  const Layout rightLayout{{4, 32}, {8, 1}, {4, 8}, {2, 128}};
  const Layout sumLayout{{4, 32}, {8, 1}, {2, 16}, {2, 8}};
  struct Lane {
    int8_t left[16], right[8];
    int sums[4];
  };
  int *words = pinnedWords(32 * sizeof(Lane) / sizeof(int));
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed): the test must repeat.
  std::array<Lane, 32> lanes{};
  std::array<int, size_t{16} * 32> left{};
  std::array<int, size_t{8} * 32> right{};
  for (int lane = 0; lane < 32; ++lane) {
    auto draw = [&] { return static_cast<int>(random() % 256) - 128; };
    for (int value = 0; value < 16; ++value)
      lanes[lane].left[value] =
          static_cast<int8_t>(left[indexIn(leftLayout, lane, value)] = draw());
    for (int value = 0; value < 8; ++value)
      lanes[lane].right[value] =
          static_cast<int8_t>(right[indexIn(rightLayout, lane, value)] = draw());
    for (int value = 0; value < 4; ++value)
      lanes[lane].sums[value] = indexIn(sumLayout, lane, value);
  }
  std::memcpy(words, lanes.data(), sizeof lanes);
  ok(run("multiply", {1, 32}, words));
  std::memcpy(lanes.data(), words, sizeof lanes);
  for (int lane = 0; lane < 32; ++lane)
    for (int value = 0; value < 4; ++value) {
      const int index = indexIn(sumLayout, lane, value);
      int sum = index;
      for (int term = 0; term < 32; ++term)
        sum += left[index % 16 + 16 * term] * right[index / 16 + 8 * term];
      EXPECT_EQ(lanes[lane].sums[value], sum) << lane << ", " << value;
    }
}

TEST_F(MatrixInstructions, LoadInTheLayoutOfCutlass) {
  // In Copy_Traits<SM75_U32x4_LDSM_N>, lane `i` points to the bits from `128 * i` on, and gets
  // these.
  const Layout bitLayout{{32, 32}, {32, 1}, {4, 1024}};
  const Address out = deviceWords(128);
  ok(run("load_rows", {1, 32, 1024}, out, 32, 0));
  const Words words = read(out, 128);
  for (int lane = 0; lane < 32; ++lane)
    for (int word = 0; word < 4; ++word)
      EXPECT_EQ(words[4 * lane + word], indexIn(bitLayout, lane, 32 * word) / 32);
}

TEST_F(MatrixInstructions, NeedTheWholeWarpAndAlignedRows) {
  expectMistake(kLaunchFailed, "waits at ldmatrix .* but thread 31 has exited",
                [&] { return run("load_rows", {1, 32, 1024}, deviceWords(128), 31, 0); });
  reopen();
  expectMistake(kMisalignedAddress, "not aligned to 16 bytes",
                [&] { return run("load_rows", {1, 32, 1024}, deviceWords(128), 32, 2); });
  reopen();
}

TEST_F(MatrixInstructions, CopiesArriveOnlyOnceTheyAreWaitedFor) {
  int *from = pinnedWords(4);
  std::ranges::copy(Words{1, 2, 3, 4}, from);
  const Address out = deviceWords(12);
  ok(run("copy_in_groups", {1, 1, 16}, out, from));
  const auto garbage = testing::Not(testing::AnyOf(0, 1, 2, 3, 4));
  EXPECT_THAT(read(out, 12), testing::ElementsAre(garbage, garbage, garbage, 0, //
                                                  1, garbage, garbage, 0,       //
                                                  1, 2, garbage, 0));
}

} // namespace
} // namespace voltaic::standin
