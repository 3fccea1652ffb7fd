// What the runtime works out about a GPU's launches before it meets the driver.
#include "runtime/backends/cuda/Dependencies.h"
#include "test/runtime/Fixture.h"

#include <bitset>

namespace voltaic::rt::cuda {
namespace {

using schema::GpuSpace;
using Edges = std::vector<std::vector<uint32_t>>;

Access reads(Address begin, uint64_t bytes = 4) { return {{begin, bytes}, false}; }
Access writes(Address begin, uint64_t bytes = 4) { return {{begin, bytes}, true}; }

Edges edgesOf(const std::vector<std::vector<Access>> &accesses, int lanes = 4) {
  std::vector<Launch> launches;
  for (const std::vector<Access> &ofOne : accesses)
    launches.push_back({nullptr, {}, ofOne});
  return findDependencies(launches, lanes);
}

TEST(Dependencies, ReadersRunSideBySideAndTheNextWriterWaitsForThemAll) {
  EXPECT_EQ(edgesOf({{writes(0)}, {reads(0), writes(4)}, {reads(0), writes(8)}, {writes(0)}}),
            (Edges{{}, {0}, {0}, {1, 2}}));
}

TEST(Dependencies, OneSharedByteIsAClashAndTouchingIsNone) {
  EXPECT_EQ(edgesOf({{writes(0, 9)}, {reads(8)}}), (Edges{{}, {0}}));
  EXPECT_EQ(edgesOf({{writes(0, 8)}, {reads(8)}, {writes(4, 0)}}), (Edges{{}, {}, {}}));
}

TEST(Dependencies, LaunchesBeyondTheLanesWaitForTheOldest) {
  const std::vector<std::vector<Access>> apart = {
      {writes(0)}, {writes(4)}, {writes(8)}, {writes(12)}};
  EXPECT_EQ(edgesOf(apart, 2), (Edges{{}, {}, {0}, {1}}));
  EXPECT_EQ(edgesOf(apart, 1), (Edges{{}, {0}, {1}, {2}}));
}

TEST(Dependencies, ALoopOverOneBufferGetsOneEdgeATurn) {
  constexpr uint64_t kTurns = 20'000;
  std::vector<std::vector<Access>> accesses;
  for (uint64_t turn = 0; turn < kTurns; ++turn)
    accesses.push_back({writes(0), writes(4 + 4 * turn)});
  for (uint64_t turn = 0; turn < kTurns; ++turn)
    accesses.push_back({writes(0), reads(4, 4 * kTurns)});
  const Edges edges = edgesOf(accesses);
  for (uint32_t launch = 1; launch < edges.size(); ++launch)
    ASSERT_EQ(edges[launch], std::vector{launch - 1});
}

TEST(Dependencies, RandomLaunchesKeepEveryClashInOrderWithNoEdgeToSpare) {
  constexpr size_t kLaunches = 200;
  using Bytes = std::bitset<2048>;
  for (unsigned seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    // The wider the memory, the farther back the clashes lie.
    const size_t memory = 16 << seed % 7;
    std::vector<std::vector<Access>> accesses(kLaunches);
    std::vector<Bytes> touched(kLaunches), written(kLaunches);
    for (size_t launch = 0; launch < kLaunches; ++launch) {
      for (const bool isWrite : {false, false, true}) {
        const Region region{random() % memory, 1 + random() % 4};
        accesses[launch].push_back({region, isWrite});
        for (Address byte = region.begin; byte < region.end(); ++byte) {
          touched[launch].set(byte);
          written[launch][byte] = written[launch][byte] || isWrite;
        }
      }
    }

    const Edges edges = edgesOf(accesses, 1 + static_cast<int>(seed) % kMaxLanes);
    std::vector<std::bitset<kLaunches>> after(kLaunches);
    for (size_t later = 0; later < kLaunches; ++later) {
      for (const uint32_t edge : edges[later])
        after[later] |= after[edge];
      for (const uint32_t edge : edges[later]) {
        ASSERT_TRUE(edge < later && !after[later][edge]) << edge << " to " << later;
        after[later].set(edge);
      }
      for (size_t earlier = 0; earlier < later; ++earlier)
        if (((written[earlier] & touched[later]) | (touched[earlier] & written[later])).any())
          ASSERT_TRUE(after[later][earlier]) << earlier << " and " << later;
    }
  }
}

class Expansion : public testing::Test {
protected:
  using Commands = std::vector<std::unique_ptr<schema::GpuCommandT>>;

  static Commands &addLoop(Commands &commands, int64_t turns) {
    auto &loop = *commands.emplace_back(std::make_unique<schema::GpuCommandT>());
    loop.iterations = turns;
    return loop.body;
  }
  static schema::GpuArgumentT &addLaunch(Commands &commands, GpuSpace space, int64_t offset,
                                         std::vector<int64_t> strides = {}) {
    auto &launch = *commands.emplace_back(std::make_unique<schema::GpuCommandT>());
    launch.kernel = "k";
    launch.blocks = 1;
    auto &argument = *launch.arguments.emplace_back(std::make_unique<schema::GpuArgumentT>());
    argument.space = space;
    argument.offset = offset;
    argument.strides = std::move(strides);
    argument.bytes = 4;
    return argument;
  }
  std::vector<Address> addresses() const {
    std::vector<Address> found;
    for (const Launch &launch : expand(entry, spaces, "train"))
      found.push_back(launch.arguments.at(0));
    return found;
  }

  schema::GpuEntryT entry;
  Spaces spaces{{1000, 100}, {2000, 500}, {3000, 8}, {{4000, 4}, {5000, 4}}, {{6000, 4}}};
};

TEST_F(Expansion, EachTurnOfNestedLoopsMovesTheArguments) {
  addLaunch(entry.commands, GpuSpace::Input, 0).port = 1;
  Commands &outer = addLoop(entry.commands, 2);
  addLaunch(addLoop(outer, 3), GpuSpace::Arena, 8, {100, -4});
  addLaunch(outer, GpuSpace::State, 0, {16});
  addLaunch(addLoop(entry.commands, 0), GpuSpace::Constants, 0, {0});
  addLaunch(entry.commands, GpuSpace::Output, 0);
  EXPECT_THAT(addresses(), ElementsAre(5000, 2008, 2004, 2000, 1000, 2108, 2104, 2100, 1016, 6000));
}

TEST_F(Expansion, RefusesAnArgumentOutsideItsSpace) {
  addLaunch(addLoop(entry.commands, 3), GpuSpace::State, 0, {60});
  EXPECT_FAILS(addresses(), "argument 0 of `k` lies outside its space");
  entry.commands.clear();
  addLaunch(entry.commands, GpuSpace::Output, 0).port = 1;
  EXPECT_FAILS(addresses(), "the GPU code of `train` is damaged");
}

TEST_F(Expansion, RefusesTooManyLaunchesBeforeMakingAny) {
  addLaunch(addLoop(addLoop(entry.commands, 1 << 20), 1 << 20), GpuSpace::State, 0, {0, 0});
  EXPECT_FAILS(addresses(), "would launch 1099511627776 GPU kernels, but the limit is 1000000");
}

TEST(Placement, EntriesShareTheRoomForPortsAndAllIsAligned) {
  schema::ManifestT manifest;
  manifest.gpu = std::make_unique<schema::GpuCodeT>();
  manifest.gpu->state_bytes = 257;
  manifest.gpu->constants = {7};
  for (const int64_t elements : {65, 1}) {
    auto &entry = *manifest.entries.emplace_back(std::make_unique<schema::EntryT>());
    for (auto *ports : {&entry.inputs, &entry.outputs})
      ports->emplace_back(std::make_unique<schema::PortT>())->shape = {elements};
  }
  const Spaces spaces = placeSpaces(*manifest.gpu, *manifest.entries[0], 0);
  EXPECT_THAT((std::array{spaces.constants.begin, spaces.inputs[0].begin, spaces.outputs[0].begin}),
              ElementsAre(512, 768, 1280));
  EXPECT_EQ(planBytes(manifest), 1792U);
}

} // namespace
} // namespace voltaic::rt::cuda
