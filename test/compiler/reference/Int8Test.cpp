// The interpreter's int8 products, against a second statement of docs/numerics.md and against fp64.
#include "test/compiler/support/Graph.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

namespace voltaic::testing {
namespace {

using mlir::Value;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;
using vt::Factor;

/// `x` is [rows, terms], and `weight` is [outputs, terms].
vt::ContractOp int8Product(Graph &g, Value x, Value weight, Factor narrow = Factor::Rhs) {
  auto product = g.contract(x, {0, 2}, weight, {1, 2}, 2).getDefiningOp<vt::ContractOp>();
  product.setInt8(narrow);
  return product;
}

/// The integers and the scale of a block of whole numbers, whose rotation is exact in any order.
/// So it can be written as a product with the Hadamard matrix.
std::pair<std::vector<double>, float> blockByMatrix(llvm::ArrayRef<double> terms, bool isNarrow) {
  constexpr unsigned kNegated = 0b0111'1000'1000'1000;
  std::vector<double> rotated(256);
  for (unsigned row : llvm::seq(256U))
    for (unsigned column : llvm::seq(16U))
      if (unsigned term = row / 16 * 16 + column; term < terms.size())
        rotated[row] += (std::popcount(row & column) + (kNegated >> column)) % 2 == 0
                            ? terms[term]
                            : -terms[term];
  double peak = 0;
  for (unsigned row : llvm::seq(256U))
    peak = std::max(peak, std::abs(rotated[row]) +
                              (isNarrow && row % 16 < 8 ? std::abs(rotated[row + 8]) : 0));
  for (double &term : rotated)
    term = std::rint(static_cast<float>(term) * (127.0F / static_cast<float>(peak)));
  for (unsigned row : llvm::seq(256U))
    EXPECT_LE(std::abs(rotated[row]) + (isNarrow ? std::abs(rotated[row ^ 8]) : 0), 128);
  return {rotated, static_cast<float>(peak) / 508.0F};
}

TEST(Int8, FollowsTheDefinition) {
  Dice dice(3);
  for (int64_t terms : {1, 9, 16, 17, 255, 256, 257, 600})
    for (Factor narrow : {Factor::Lhs, Factor::Rhs}) {
      std::array<std::vector<double>, 2> lines;
      for (std::vector<double> &line : lines)
        while (std::ssize(line) < terms)
          line.push_back(
              static_cast<double>(dice.between(-9999, 9999) * (dice.oneIn(50) ? 40 : 1)));
      float expected = 0;
      for (int64_t first = 0; first < terms; first += 256) {
        auto block = [&](Factor factor) {
          llvm::ArrayRef<double> line = lines[static_cast<size_t>(factor)];
          return blockByMatrix(line.drop_front(first).take_front(256), factor == narrow);
        };
        auto [a, scaleOfA] = block(Factor::Lhs);
        auto [b, scaleOfB] = block(Factor::Rhs);
        double sum = 0;
        for (auto [left, right] : llvm::zip_equal(a, b))
          sum += left * right;
        expected += static_cast<float>(sum) * (scaleOfA * scaleOfB);
      }
      Graph g;
      Value x = g.floats({1, terms}, lines[0]);
      EXPECT_THAT(g.evaluate(int8Product(g, x, g.floats({1, terms}, lines[1]), narrow)),
                  ElementsAre(expected))
          << terms << " terms";
    }
}

double relativeError(const reference::Tensor &actual, const reference::Tensor &exact) {
  double error = 0;
  double size = 0;
  for (auto [got, wanted] : llvm::zip_equal(actual.values, exact.values)) {
    error += (got - wanted) * (got - wanted);
    size += wanted * wanted;
  }
  return std::sqrt(error / size);
}

/// Rotated terms are nearly normal, so a block's peak is about 3 deviations, or 4 for pairs. Steps
/// of peak / 127 then give an error of sqrt((3^2 + 4^2) / 12) / 127, which is 1.1%.
TEST(Int8, AProductAndBothItsGradientsAreWithinTheExpectedError) {
  Graph g;
  Value x = g.random({300, 70});
  Value weight = g.random({40, 70});
  Value y = int8Product(g, x, weight);
  vt::GradOp grad = g.grad(y, g.random({300, 40}), {x, weight});
  g.setResults({y, grad.getResult(0), grad.getResult(1)});
  g.transform("vt-autograd,vt-optimize");
  for (auto [actual, exact] : llvm::zip_equal(g.run(), g.run(reference::Precision::Double))) {
    EXPECT_LT(relativeError(actual, exact), 0.013);
    EXPECT_GT(relativeError(actual, exact), 0.006);
  }
  for (vt::ContractOp product : g.function.getOps<vt::ContractOp>()) {
    ASSERT_TRUE(product.getInt8());
    EXPECT_THAT(product->getOperand(static_cast<unsigned>(*product.getInt8())),
                ::testing::AnyOf(x, weight));
  }
}

/// The product of two lines of 300 terms. One is all `fill` but for one `special` term in its first
/// block, and the other is all ones. It is taken with either as the narrow factor.
std::vector<double> productsWithOnes(double fill, double special) {
  std::vector<double> results;
  for (Factor narrow : {Factor::Lhs, Factor::Rhs}) {
    Graph g;
    std::vector<double> line(300, fill);
    line[37] = special;
    Value x = g.floats({1, 300}, line);
    results.push_back(g.evaluate(int8Product(g, x, g.floatConstant(1, {1, 300}), narrow)).front());
  }
  return results;
}

TEST(Int8, BlocksOfZerosAndOfTinyTermsGivePlusZero) {
  for (double fill : {0.0, -0.0, -0x1p-149, -0x1p-104})
    for (double result : productsWithOnes(fill, fill))
      EXPECT_EQ(std::bit_cast<uint64_t>(result), 0) << fill;
  EXPECT_THAT(productsWithOnes(0x1p-101, 0x1p-101),
              Each(::testing::DoubleNear(300 * 0x1p-101, 3 * 0x1p-101)));
}

TEST(Int8, NanAndInfinityShow) {
  for (double special : {kNan, kInf, -kInf})
    EXPECT_THAT(productsWithOnes(0, special), Each(IsNan())) << special;
  // The rotation of these finite terms overflows.
  EXPECT_THAT(productsWithOnes(0x1p126, 0), Each(IsNan()));
  EXPECT_THAT(productsWithOnes(0, 0x1p120), Each(::testing::DoubleNear(0x1p120, 0x1p114)));

  Graph g;
  EXPECT_THAT(g.evaluate(int8Product(g, g.floatConstant(0, {1, 2}), g.floats({1, 2}, {kNan, 1}))),
              ElementsAre(IsNan()));
}

TEST(Int8, PaddingRowsReachNoBlock) {
  constexpr int64_t kRows = 300;
  for (int32_t live : {1, 15, 16, 100, 256, 257}) {
    Graph g;
    Value x = g.random({2, kRows});
    Value y = g.random({3, kRows});
    for (reference::Tensor &factor : g.arguments)
      for (auto [index, value] : llvm::enumerate(factor.values))
        if (std::cmp_greater_equal(index % kRows, live))
          value = index % 3 == 0 ? kNan : 1e30F;
    vt::ContractOp padded = int8Product(g, x, y);
    padded.getLiveMutable().assign(g.integer(live));
    g.setResults({padded, int8Product(g, g.slice(x, 1, 0, live), g.slice(y, 1, 0, live))});
    const std::vector<reference::Tensor> results = g.run();
    EXPECT_TRUE(sameBits(results[0], results[1])) << live << " live rows";
  }
}

} // namespace
} // namespace voltaic::testing
