// The graph's random numbers are the runtime's, and so JAX's.
#include "runtime/support/Threefry.h"
#include "test/compiler/support/Graph.h"

#include <gmock/gmock.h>

namespace voltaic::testing {
namespace {

using ::testing::ElementsAre;

vt::Key keyIn(Graph &g, rt::Key key) {
  return {g.integer(static_cast<int32_t>(key[0])), g.integer(static_cast<int32_t>(key[1]))};
}

TEST(RandomBits, FollowEachElementsRowMajorIndex) {
  const rt::Key key{0x13198a2e, 0xc4923a9c};
  Graph g;
  std::vector<double> bits = g.evaluate(g.randomBits(keyIn(g, key), {3, 1, 5}));
  ASSERT_EQ(bits.size(), 15U);
  for (auto [index, word] : llvm::enumerate(bits))
    EXPECT_EQ(word, static_cast<int32_t>(rt::randomBits(key, index)));
}

TEST(RandomBits, KeysFoldAsTheRuntimeSplitsThem) {
  const rt::Key key = rt::keyFromSeed(42);
  Graph g;
  vt::Key child = g.foldIn(keyIn(g, key), g.integer(7));
  g.setResults({child.word0, child.word1});
  std::vector<reference::Tensor> words = g.run();
  EXPECT_EQ((rt::Key{words[0].toBits()[0], words[1].toBits()[0]}), rt::split(key, 7));
}

TEST(RandomBits, UniformDrawsAreThoseOfJax) {
  // jax.random.uniform(jax.random.key(42), [3])
  Graph g;
  EXPECT_THAT(g.evaluate(g.randomUniform(keyIn(g, rt::keyFromSeed(42)), {3})),
              ElementsAre(0.48870957F, 0.6797972F, 0.6162715F));
}

} // namespace
} // namespace voltaic::testing
