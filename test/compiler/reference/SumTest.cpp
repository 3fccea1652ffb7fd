// The order of every sum, and the padding of a short batch.
#include "test/compiler/support/Graph.h"

#include <gmock/gmock.h>

#include <cmath>

namespace voltaic::testing {
namespace {

using mlir::Value;
using ::testing::ElementsAre;
using vt::Shape;
using enum vt::Elementwise;

/// Adding 1 to this changes nothing in f32, but adding 2 does. So a sum of this and two ones
/// shows whether the ones met each other first.
constexpr double kBig = 0x1p24;

Value bigAndTwoOnes(Graph &g, const Shape &shape, int big, int one, int another) {
  std::vector<double> values(llvm::product_of(shape));
  values[big] = kBig;
  values[one] = values[another] = 1;
  return g.floats(shape, values);
}

bool onesMeetInSum(const Shape &shape, const Shape &axes, int big, int one, int another) {
  Graph g;
  return g.evaluate(g.sum(bigAndTwoOnes(g, shape, big, one, another), axes))[0] == kBig + 2;
}

bool onesMeetInContraction(const Shape &shape, const Shape &loops, int big, int one, int another) {
  Graph g;
  Value x = bigAndTwoOnes(g, shape, big, one, another);
  return g.evaluate(g.contract(x, loops, g.floatConstant(1, shape), loops, 0))[0] == kBig + 2;
}

TEST(Order, ChainsHave256AscendingTermsAndAreAddedAscending) {
  for (auto *onesMeet : {onesMeetInSum, onesMeetInContraction}) {
    EXPECT_TRUE(onesMeet({1024}, {0}, 2, 0, 1));
    EXPECT_FALSE(onesMeet({1024}, {0}, 0, 254, 255));
    EXPECT_FALSE(onesMeet({1024}, {0}, 0, 255, 256));
    EXPECT_TRUE(onesMeet({1024}, {0}, 0, 256, 511));
    EXPECT_FALSE(onesMeet({1024}, {0}, 0, 511, 512));
    EXPECT_FALSE(onesMeet({1024}, {0}, 0, 512, 768));
    EXPECT_TRUE(onesMeet({1024}, {0}, 512, 0, 256));
  }
}

TEST(Order, ChainsRunAcrossSummedLoopsInTheOrderOfTheirNumbers) {
  EXPECT_TRUE(onesMeetInContraction({2, 300}, {0, 1}, 0, 299, 300));
  EXPECT_FALSE(onesMeetInContraction({2, 2}, {0, 1}, 1, 0, 2));
  EXPECT_TRUE(onesMeetInContraction({2, 2}, {1, 0}, 1, 0, 2));
}

TEST(Order, ARowIsSummedIn32LanesAndThenByHalving) {
  auto onesMeet = [](int big, int one, int another) {
    return onesMeetInSum({1, 100}, {1}, big, one, another);
  };
  EXPECT_TRUE(onesMeet(64, 0, 32));
  EXPECT_FALSE(onesMeet(0, 32, 96));
  EXPECT_TRUE(onesMeet(0, 16, 48));
  for (int half : {8, 4, 2, 1}) {
    EXPECT_TRUE(onesMeet(0, half, 3 * half)) << half;
    EXPECT_FALSE(onesMeet(0, half, 2 * half)) << half;
  }
}

TEST(Order, RowsAreSummedBeforeTheOtherAxes) {
  EXPECT_TRUE(onesMeetInSum({2, 2}, {0, 1}, 0, 2, 3));
}

TEST(Order, AProductEntersItsChainUnrounded) {
  Graph g;
  Value lhs = g.floats({-1, 1 + 0x1p-13});
  Value rhs = g.floats({1, 1 - 0x1p-13});
  EXPECT_THAT(g.evaluate(g.contract(lhs, {0}, rhs, {0}, 0)), ElementsAre(-0x1p-26));
}

TEST(Order, NoReductionOfNegativeZerosIsNegative) {
  Graph g;
  Value zeros = g.floats({1, 32}, std::vector<double>(32, -0.0));
  g.setResults({g.sum(zeros, {0}), g.sum(zeros, {1}), g.max(zeros, {1}),
                g.contract(zeros, {0, 1}, g.floatConstant(1, {32}), {1}, 1)});
  for (const reference::Tensor &result : g.run())
    EXPECT_EQ(result.toBits().front(), 0U);
}

TEST(Order, TheGreatestTermIsNanIfAnyIs) {
  Graph g;
  Value x = g.floats({3, 2}, {kNan, 1, 1, kNan, -kInf, -kInf});
  EXPECT_THAT(g.evaluate(g.max(x, {1})),
              ElementsAre(::testing::IsNan(), ::testing::IsNan(), -kInf));
}

// ---- Short batches ----

/// Computes a loss for each row from a batch [rows, 3, 4], a weight [4, 5] and a bias [5].
using Model = Value (*)(Graph &, Value x, Value weight, Value bias);

Value alongFirstAxis(Graph &g, Value x, Value weight, Value bias) {
  Value hidden = g.apply(Tanh, g.contract(x, {0, 1, 3}, weight, {3, 2}, 3));
  // This bias has a gradient that never meets the data.
  return g.sum(g.apply(Add, {hidden, bias}), {1, 2});
}

Value mergedWithNextAxis(Graph &g, Value x, Value weight, Value bias) {
  int64_t rows = vt::shapeOf(x).front();
  Value product = g.contract(g.reshape(x, {rows * 3, 4}), {0, 2}, weight, {2, 1}, 2);
  return g.max(g.reshape(g.apply(Sin, g.apply(Add, {product, bias})), {rows, 15}), {1});
}

Value alongLastAxis(Graph &g, Value x, Value weight, Value bias) {
  Value product = g.contract(weight, {3, 1}, g.transpose(x, {1, 2, 0}), {0, 3, 2}, 3);
  Value shifted = g.apply(Add, {product, g.broadcast(bias, vt::shapeOf(product), {1})});
  return g.sum(g.apply(Erf, shifted), {0, 1});
}

/// The gradients, the total loss, and whether a loss is NaN. The padding is all NaN.
std::vector<reference::Tensor> step(Model model, int64_t rows, int32_t live) {
  constexpr int64_t kRowSize = 12;
  Graph g;
  Value weight = g.random({4, 5});
  Value bias = g.random({5});
  Value x = g.random({rows, 3, 4});
  std::vector<double> &data = g.arguments.back().values;
  std::fill(data.begin() + live * kRowSize, data.end(), kNan);
  Value count = g.integer(live);

  Value loss = model(g, vt::BatchOp::create(g, x.getType(), x, count), weight, bias);
  vt::GradOp grad = g.grad(loss, g.floatConstant(1, {rows}), {weight, bias});
  g.setResults({grad.getResult(0), grad.getResult(1), g.sum(loss, {0}, count),
                g.any(g.apply(Ne, {loss, loss}))});
  g.transform("vt-autograd,vt-simplify");
  return g.run();
}

TEST(ShortBatch, GivesTheBitsOfAFullBatchOfItsSize) {
  for (Model model : {alongFirstAxis, mergedWithNextAxis, alongLastAxis})
    for (int32_t live : {2, 33, 256, 257}) {
      std::vector<reference::Tensor> padded = step(model, 300, live);
      EXPECT_TRUE(sameBits(padded, step(model, live, live))) << live << " rows";
      for (const reference::Tensor &result : padded)
        EXPECT_THAT(result.values, ::testing::Each(::testing::Not(::testing::IsNan())));
    }
}

TEST(ShortBatch, OfNoRowsGivesZeros) {
  for (Model model : {alongFirstAxis, mergedWithNextAxis, alongLastAxis})
    for (const reference::Tensor &result : step(model, 4, 0))
      EXPECT_THAT(result.toBits(), ::testing::Each(0U));
}

} // namespace
} // namespace voltaic::testing
