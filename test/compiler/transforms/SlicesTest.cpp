// The gradients of many slices and parts keep their bits, and take about linear work.
#include "test/compiler/support/Graph.h"

namespace voltaic::testing {
namespace {

using mlir::Value;
using vt::Elementwise;

/// Zeros of both signs are frequent, and the other values round differently in another order.
Value awkwardTensor(Graph &g, Dice &dice, llvm::ArrayRef<int64_t> shape) {
  std::vector<double> values(llvm::product_of(shape));
  for (double &value : values)
    value = dice.oneIn(2)    ? -0.0
            : dice.oneIn(4)  ? 0.0
            : dice.oneIn(30) ? kInf
                             : static_cast<float>(dice.uniform(-9, 9));
  return g.floats(shape, std::move(values));
}

/// The number of elements that all ops of this kind compute.
template <typename Op>
int64_t workOf(Graph &g) {
  int64_t elements = 0;
  g.function.walk([&](Op op) { elements += vt::typeOf(op).getNumElements(); });
  return elements;
}

TEST(Slices, ASumOfRandomSlicesKeepsItsBits) {
  constexpr int kSums = 150;
  int rewritten = 0;
  for (int seed : llvm::seq(kSums)) {
    Dice dice(seed);
    Graph g;
    const vt::Shape shape{dice.between(1, 12), dice.between(10, 40)};
    Value total;
    for (int64_t terms = dice.between(9, 50); terms > 0; --terms) {
      // The slices overlap, leave gaps, run backwards and stick out.
      const vt::Shape slice{dice.between(1, shape[0]), dice.between(1, 3)};
      const int64_t step = dice.oneIn(5) ? -2 : 1;
      const vt::Indices indices{g.getAffineDimExpr(0) + dice.between(-1, shape[0] - 1),
                                g.getAffineDimExpr(1) * step + dice.between(-4, shape[1] + 2)};
      const Value term = dice.oneIn(25) ? awkwardTensor(g, dice, shape)
                                        : g.spread(awkwardTensor(g, dice, slice), shape, indices);
      total = total ? g.apply(Elementwise::Add, {total, term}) : term;
    }
    g.setResults(total);
    const std::vector<reference::Tensor> expected = g.run();
    const int64_t before = workOf<vt::AddOp>(g);
    g.transform("vt-simplify-slices");
    rewritten += workOf<vt::AddOp>(g) < before ? 1 : 0;
    ASSERT_TRUE(sameBits(g.run(), expected)) << "seed " << seed;
    g.transform("vt-optimize");
    ASSERT_TRUE(sameBits(g.run(), expected)) << "seed " << seed;
  }
  EXPECT_GT(rewritten, kSums / 2);
}

TEST(Slices, EachElementOfAGradientTakesAFewAdditions) {
  constexpr int64_t kSlices = 512;
  Graph g;
  const Value x = g.random({2, kSlices});
  Value total = g.floatConstant(0, {2, 1});
  for (int64_t slice : llvm::seq(kSlices))
    total = g.apply(Elementwise::Add, {total, g.slice(x, 1, slice, 1)});
  g.setResults(g.grad(total, g.random({2, 1}), x).getResult(0));
  g.transform("vt-differentiate,vt-simplify-slices");
  // A leaf adds 8 slices, and 6 levels join the 64 leaves.
  EXPECT_EQ(workOf<vt::AddOp>(g), kSlices * (7 + 6) * 2);
}

TEST(Slices, TheGradientOfAPartIsAWindow) {
  Dice dice(1);
  Graph g;
  constexpr int64_t kSize = 12;
  llvm::SmallVector<Value> parts;
  Value joined;
  int32_t start = 0;
  for (int32_t size : {3, 1, 6, 2}) {
    const Value placed = g.slice(parts.emplace_back(g.random({2, size})), 1, -start, kSize);
    const Value isEarlier =
        g.apply(Elementwise::Lt, {g.iota({2, kSize}, 1), g.intConstant(start, {2, kSize})});
    joined = joined ? g.apply(Elementwise::Select, {isEarlier, joined, placed}) : placed;
    start += size;
  }
  g.setResults(g.grad(joined, awkwardTensor(g, dice, {2, kSize}), parts).getResults());
  g.transform("vt-differentiate");
  const std::vector<reference::Tensor> expected = g.run();
  g.transform("vt-simplify-slices");
  EXPECT_TRUE(sameBits(g.run(), expected));
  EXPECT_EQ(workOf<vt::SelectOp>(g), 0);
}

} // namespace
} // namespace voltaic::testing
