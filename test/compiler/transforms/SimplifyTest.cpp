// Every rewrite keeps the interpreter's bits.
#include "test/compiler/support/Graph.h"

#include <fmt/format.h>

namespace voltaic::testing {
namespace {

using mlir::Value;
using vt::Elementwise;
using enum Elementwise;

using Limits = std::numeric_limits<float>;
constexpr double kEdges[] = {0.0,
                             -0.0,
                             1,
                             -1,
                             2,
                             -2,
                             3,
                             4,
                             0.5,
                             -0.5,
                             0.1F,
                             -0x1p-100,
                             0x1p127,
                             Limits::denorm_min(),
                             Limits::min(),
                             Limits::max(),
                             kInf,
                             -kInf,
                             kNan};

/// The passes follow each other, and the bits are compared after each.
void expectSameBits(Graph &graph, llvm::ArrayRef<llvm::StringRef> passes) {
  std::vector<reference::Tensor> expected = graph.run();
  for (llvm::StringRef pass : passes) {
    graph.transform(pass);
    ASSERT_TRUE(sameBits(graph.run(), expected)) << "after " << pass.str();
  }
}

std::string textOf(Graph &graph) {
  std::string text;
  llvm::raw_string_ostream(text) << *graph.module;
  return text;
}

TEST(Simplify, KeepsTheBitsOfEachKindAndItsGradientWithAnyConstantOperand) {
  for (Elementwise kind : {Add, Sub, Mul, Div, Max, Min, GatedMul, Pow})
    for (double edge : kEdges) {
      SCOPED_TRACE(fmt::format("{} with {}", vt::stringifyElementwise(kind).str(), edge));
      Graph g;
      Value x = g.floats(kEdges);
      Value negated = g.apply(Neg, x);
      Value constant = g.floatConstant(static_cast<float>(edge), vt::shapeOf(x));
      llvm::SmallVector<Value> results;
      for (auto [lhs, rhs] : {std::pair(x, constant), {constant, x}, {constant, negated}}) {
        Value y = results.emplace_back(g.apply(kind, {lhs, rhs}));
        for (Value seed : {x, constant})
          results.push_back(g.grad(y, seed, x).getResult(0));
      }
      g.setResults(results);
      g.transform("vt-differentiate");
      expectSameBits(g, {"vt-simplify", "vt-optimize"});
    }
}

TEST(Simplify, KeepsTheBitsOfEachFunctionAtTheEdges) {
  Graph g;
  Value x = g.floats(kEdges);
  llvm::SmallVector<Value> results;
  for (Elementwise kind : {Exp, Expm1, Log, Log1p, Tanh, Erf, Sin, Cos})
    results.push_back(g.apply(kind, x));
  Value column = g.reshape(x, {std::ssize(kEdges), 1});
  for (Elementwise kind : {Pow, Max, Min, GatedMul})
    results.push_back(g.apply(kind, {column, x}));
  g.setResults(results);
  expectSameBits(g, {"vt-expand-math", "vt-simplify"});
}

TEST(Simplify, KeepsTheBitsOfRandomGraphsPassByPass) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph(seed, {.draws = 6, .gradient = seed % 2 == 1});
    graph.transform("vt-autograd");
    expectSameBits(graph, {"vt-fold", "vt-cse", "vt-algebra", "vt-dce"});
  }
}

TEST(Optimize, KeepsTheBitsOfRandomGraphsAndLeavesBasicKinds) {
  for (uint64_t seed = 100; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph(seed, {.draws = 8, .gradient = seed % 2 == 1, .indexing = seed >= 200});
    graph.transform("vt-autograd");
    expectSameBits(graph, {"vt-optimize"});
    for (vt::ElementwiseOp op : graph.function.getOps<vt::ElementwiseOp>())
      EXPECT_TRUE(vt::isBasic(op.getKind()) && !op->use_empty());
  }
}

TEST(Optimize, KeepsTheBitsOfInt8Products) {
  for (uint64_t seed = 300; seed < 380; ++seed) {
    SCOPED_TRACE(seed);
    Graph graph(seed,
                {.draws = 8, .gradient = seed % 2 == 1, .indexing = seed >= 330, .int8 = true});
    graph.transform("vt-autograd");
    expectSameBits(graph, {"vt-optimize"});
  }
}

TEST(Optimize, GivesTheSameGraphEachTime) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    // Both are alive at once, so their addresses differ.
    Graph first(seed, {.gradient = true});
    Graph second(seed, {.gradient = true});
    first.transform("vt-autograd,vt-optimize");
    second.transform("vt-autograd,vt-optimize");
    EXPECT_EQ(textOf(first), textOf(second)) << "seed " << seed;
  }
}

} // namespace
} // namespace voltaic::testing
