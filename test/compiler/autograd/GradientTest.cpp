// Derivatives against central differences in fp64, and the choices made where there is none.
#include "compiler/ir/GraphPass.h"
#include "test/compiler/support/Graph.h"

#include <gmock/gmock.h>

#include <cmath>

namespace voltaic::testing {
namespace {

using mlir::Value;
using reference::Precision;
using reference::Tensor;
using ::testing::ElementsAre;
using vt::Elementwise;
using vt::Shape;
using enum Elementwise;

using Values = llvm::DenseMap<Value, Tensor>;

/// Central differences of `sum(output * seed)` for a `vt.grad`. What the dialect gives no
/// derivative keeps its value: the seed, masks, integers, `floor` and `stop_gradient`.
class Differences {
public:
  Differences(Graph &graph, vt::GradOp grad) : grad(grad) {
    for (auto [parameter, value] : llvm::zip_equal(graph.function.getArguments(), graph.arguments))
      origin[parameter] = value;
    forward(origin, /*hold=*/false);
  }

  struct Slope {
    double value = 0;
    /// The Euclidean norm of the terms, which serves as a scale even when their sum cancels.
    double size = 0;
  };

  /// `direction` has a tensor for some of the arguments.
  Slope along(const Values &direction, double step) {
    Tensor ahead = outputAt(direction, step);
    Tensor behind = outputAt(direction, -step);
    Slope slope;
    for (auto [seed, high, low] :
         llvm::zip_equal(origin[grad.getSeed()].values, ahead.values, behind.values)) {
      double term = seed * (high - low) / (2 * step);
      slope = {slope.value + term, std::hypot(slope.size, term)};
    }
    return slope;
  }

  /// Only elementwise slopes are gated. In a contraction's, a zero gradient times such a factor is
  /// NaN, even if the output never uses the product.
  bool contractsNonFinite() const {
    return llvm::any_of(origin, [](const auto &known) {
      return llvm::any_of(known.first.getUsers(), llvm::IsaPred<vt::ContractOp>) &&
             !llvm::all_of(known.second.values, [](double value) { return std::isfinite(value); });
    });
  }

private:
  Tensor outputAt(const Values &direction, double step) {
    Values moved = origin;
    for (const auto &[argument, change] : direction)
      for (auto [value, rate] : llvm::zip_equal(moved[argument].values, change.values))
        value += step * rate;
    forward(moved, /*hold=*/true);
    return moved[grad.getOutput()];
  }

  void forward(Values &values, bool hold) {
    for (mlir::Operation &op : llvm::make_range(grad->getBlock()->begin(), grad->getIterator())) {
      auto isFloat = [](Value result) { return vt::elementOf(result).isF32(); };
      if (hold && (llvm::isa<vt::FloorOp, vt::StopGradientOp>(op) ||
                   llvm::none_of(op.getResults(), isFloat)))
        continue;
      auto operands = llvm::map_to_vector(op.getOperands(),
                                          [&](Value x) { return &std::as_const(values).at(x); });
      auto tensors = llvm::cantFail(reference::evaluateAll(&op, operands, Precision::Double));
      for (auto [result, tensor] : llvm::zip_equal(op.getResults(), tensors))
        values[result] = std::move(tensor);
    }
  }

  vt::GradOp grad;
  Values origin;
};

llvm::SmallVector<Value> floatArguments(Graph &graph) {
  auto all = llvm::to_vector_of<Value>(graph.function.getArguments());
  return llvm::filter_to_vector(all, [](Value x) { return vt::elementOf(x).isF32(); });
}

std::vector<Tensor> differentiate(Graph &graph, vt::GradOp grad) {
  graph.setResults(grad.getGradients());
  graph.transform("vt-differentiate");
  return graph.run(Precision::Double);
}

/// Checks the gradient for every element of every f32 argument, under a random seed.
void expectRightGradients(Graph &graph, Value output) {
  // The slope of `erf` has an f32 constant, which is right to 6e-8.
  constexpr double kTolerance = 2e-7;
  llvm::SmallVector<Value> inputs = floatArguments(graph);
  vt::GradOp grad = graph.grad(output, graph.random(vt::shapeOf(output)), inputs);
  Differences differences(graph, grad);
  std::vector<std::vector<double>> expected;
  for (Value input : inputs) {
    expected.emplace_back();
    for (int64_t index : llvm::seq(vt::typeOf(input).getNumElements())) {
      Tensor unit = Tensor::zeros(input.getType());
      unit.values[index] = 1;
      expected.back().push_back(differences.along({{input, unit}}, 1e-6).value);
    }
  }
  std::vector<Tensor> gradients = differentiate(graph, grad);
  for (auto [input, gradient, slopes] : llvm::enumerate(gradients, expected))
    for (auto [index, actual, slope] : llvm::enumerate(gradient.values, slopes))
      ASSERT_NEAR(actual, slope, kTolerance * std::max(1.0, std::abs(slope)))
          << "element " << index << " of input " << input;
}

/// Also checks the gradient of each gradient, which reaches the rules of the ops that rules emit.
void expectRightDerivatives(llvm::function_ref<Value(Graph &)> build) {
  Graph once;
  Value output = build(once);
  size_t inputCount = floatArguments(once).size();
  expectRightGradients(once, output);
  for (size_t index = 0; index < inputCount; ++index) {
    SCOPED_TRACE("second derivative, through input " + std::to_string(index));
    Graph twice;
    output = build(twice);
    Value input = floatArguments(twice)[index];
    differentiate(twice, twice.grad(output, twice.random(vt::shapeOf(output)), input));
    expectRightGradients(twice, twice.results().front());
  }
}

struct Rule {
  Elementwise kind;
  int operands = 1;
  /// The lower end of the range of the first operand's values.
  double lowest = -3;
};

constexpr Rule kRules[] = {
    {Add, 2}, {Sub, 2},      {Mul, 2},       {Div, 2},       {Fma, 3},      {Max, 2},
    {Min, 2}, {GatedMul, 2}, {Pow, 2, 0.25}, {Sqrt, 1, 0.1}, {Log, 1, 0.1}, {Log1p, 1, -0.9},
    {Neg},    {Abs},         {Floor},        {StopGradient}, {Exp},         {Expm1},
    {Tanh},   {Erf},         {Sin},          {Cos}};

TEST(Gradient, OfEachElementwiseKind) {
  for (const Rule &rule : kRules) {
    SCOPED_TRACE(vt::stringifyElementwise(rule.kind).str());
    expectRightDerivatives([&](Graph &g) {
      llvm::SmallVector<Value> operands{g.random({23}, rule.lowest, 3)};
      while (std::ssize(operands) < rule.operands)
        operands.push_back(g.random({23}));
      return g.apply(rule.kind, operands);
    });
  }
}

TEST(Gradient, OfAWholePowerOfANegativeBase) {
  for (float exponent : {-3.0F, 2.0F, 5.0F})
    expectRightDerivatives([&](Graph &g) {
      return g.apply(Pow, {g.random({7}, -3, -0.5), g.floatConstant(exponent)});
    });
}

TEST(Gradient, OfSelect) {
  expectRightDerivatives([](Graph &g) {
    Value x = g.random({17});
    Value y = g.random({17});
    return g.apply(Select, {g.apply(Lt, {x, y}), g.apply(Sin, x), g.apply(Mul, {x, y})});
  });
}

TEST(Gradient, OfViews) {
  expectRightDerivatives([](Graph &g) { return g.transpose(g.random({2, 3, 4}), {1, 2, 0}); });
  expectRightDerivatives([](Graph &g) { return g.reshape(g.random({2, 6}), {3, 1, 4}); });
  expectRightDerivatives([](Graph &g) { return g.broadcastTo(g.random({}), {2, 3}); });
  expectRightDerivatives(
      [](Graph &g) { return g.broadcast(g.random({3, 1}), {2, 3, 4, 1, 2}, {1, 2}); });
}

TEST(Gradient, OfReductions) {
  for (const Shape &axes : {Shape{0}, Shape{1}, Shape{2}, Shape{0, 2}, Shape{0, 1, 2}}) {
    expectRightDerivatives([&](Graph &g) { return g.sum(g.random({3, 2, 5}), axes); });
    expectRightDerivatives([&](Graph &g) { return g.max(g.random({3, 2, 5}), axes); });
  }
  expectRightDerivatives([](Graph &g) { return g.sum(g.random({5, 3}), {0, 1}, g.integer(2)); });
}

TEST(Gradient, OfContractions) {
  struct Case {
    Shape lhs;
    Shape rhs;
    int64_t rank;
  };
  const Case cases[] = {{{0, 2}, {2, 1}, 2},       {{2, 1}, {0, 2}, 2}, {{0, 1, 3}, {0, 3, 2}, 3},
                        {{3, 0, 2}, {2, 1, 3}, 2}, {{0}, {0}, 0},       {{1}, {0}, 2}};
  for (const Case &each : cases)
    for (bool bounded : {false, true})
      expectRightDerivatives([&](Graph &g) {
        auto operand = [&](const Shape &loops) {
          return g.random(llvm::map_to_vector(loops, [](int64_t loop) { return loop + 2; }));
        };
        Value lhs = operand(each.lhs);
        Value sum = g.contract(lhs, each.lhs, operand(each.rhs), each.rhs, each.rank);
        if (bounded && llvm::is_contained(each.lhs, each.rank))
          sum.getDefiningOp<vt::ContractOp>().getLiveMutable().assign(g.integer(1));
        return sum;
      });
}

TEST(Gradient, OfWindowsAndSpreads) {
  auto axis = [](Graph &g, unsigned number) { return g.getAffineDimExpr(number); };
  for (int64_t step : {1, 2, -2})
    expectRightDerivatives([&](Graph &g) { return g.slice(g.random({2, 6}), 1, 4, 3, step); });
  for (int64_t stride : {1, 2, 3})
    expectRightDerivatives([&](Graph &g) {
      return g.max(g.window(g.random({7}, 1, 2), {3, 2}, {axis(g, 0) * stride + axis(g, 1) - 1}),
                   {1});
    });
  expectRightDerivatives(
      [&](Graph &g) { return g.spread(g.random({3}), {4, 3}, {axis(g, 0) * 2, axis(g, 0)}); });
}

TEST(Gradient, OfConvolutions) {
  for (auto [stride, dilation, places] : {std::tuple(1, 1, 5), {2, 1, 3}, {1, -2, 4}, {1, 1, 14}})
    expectRightDerivatives([&](Graph &g) {
      auto axis = [&](unsigned number) { return g.getAffineDimExpr(number); };
      Value patches = g.window(g.random({2, 2, places + 1}), {2, 2, places, 3},
                               {axis(0), axis(1), axis(2) * stride + axis(3) * dilation - 1});
      return g.apply(Tanh, g.contract(patches, {0, 4, 2, 3}, g.random({3, 2, 3}), {1, 4, 3}, 3));
    });
}

TEST(Gradient, OfGatherAndScatter) {
  for (int64_t shared : {0, 1}) {
    auto ids = [](Graph &g) { return g.argument(g.getI32Type(), {2, 3}, {1, 1, 0, -1, 1, 7}); };
    expectRightDerivatives(
        [&](Graph &g) { return g.apply(Sin, g.gather(g.random({2, 2, 3}), ids(g), shared)); });
    expectRightDerivatives([&](Graph &g) {
      Value updates = g.random({2, 3, 2});
      Value named = ids(g);
      return g.apply(Sin, g.scatterAdd(updates, named, 2, shared, g.integer(1)));
    });
  }
}

/// A recurrent layer. With `depth` above 1, each iteration runs another such layer.
Value recur(Graph &g, Value first, Value sequence, Value weight, Value bias, int depth) {
  vt::OpenScan open;
  open.length = vt::shapeOf(sequence).front();
  open.reverse = depth > 1;
  open.initial = {first};
  open.sequences = {sequence};
  Value hidden = open.carried.emplace_back(vt::placeholder(g, first.getType()));
  Value item = open.items.emplace_back(vt::placeholder(g, first.getType()));
  Value product = g.contract(hidden, {0, 2}, weight, {1, 2}, 2);
  hidden = g.apply(Tanh, g.apply(Fma, {item, bias, product}));
  if (depth > 1)
    hidden = recur(g, hidden, sequence, weight, bias, depth - 1);
  open.next = {hidden};
  open.outputs = {g.apply(Mul, {hidden, item})};
  vt::ScanOp scan = vt::closeScan(g, open);
  return g.apply(Add, {scan.getResult(0), g.sum(scan.getResult(1), {0})});
}

TEST(Gradient, OfScans) {
  for (int depth : {1, 2})
    expectRightDerivatives([&](Graph &g) {
      Value inputs[] = {g.random({2, 3}), g.random({3, 2, 3}), g.random({3, 3}, -1, 1),
                        g.random({3})};
      Value output = recur(g, inputs[0], inputs[1], inputs[2], inputs[3], depth);
      g.setResults(output);
      vt::eraseDeadOps(g.function.front());
      return g.results().front();
    });
}

TEST(Gradient, GoesToTheStandIn) {
  Graph g;
  Value x = g.floats({1.5, -2.25});
  Value y = g.apply(WithGradientOf, {g.apply(Floor, x), g.apply(Mul, {x, x})});
  g.setResults({y, g.grad(y, g.floatConstant(1, {2}), x).getResult(0)});
  g.transform("vt-autograd,vt-optimize");
  EXPECT_THAT(g.run()[0].values, ElementsAre(1, -3));
  EXPECT_THAT(g.run()[1].values, ElementsAre(3, -4.5));
}

TEST(Gradient, OfRandomGraphs) {
  constexpr int kSeeds = 400;
  constexpr double kTolerance = 1e-5;
  int compared = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    Graph graph(seed, {.draws = 6, .gradient = true, .indexing = seed >= kSeeds / 2});
    vt::GradOp grad = *graph.function.getOps<vt::GradOp>().begin();
    auto inputs = llvm::to_vector(grad.getInputs());
    // The generator's own values sit on ties and kinks on purpose.
    Dice dice(seed);
    Values direction;
    for (Value input : inputs) {
      Tensor &point = graph.arguments[llvm::cast<mlir::BlockArgument>(input).getArgNumber()];
      direction[input] = point;
      for (auto [value, rate] : llvm::zip_equal(point.values, direction[input].values)) {
        value = dice.uniform(-2, 2);
        rate = dice.uniform(-1, 1);
      }
    }

    // Differences that disagree with each other met a kink, an overflow or a NaN.
    Differences differences(graph, grad);
    auto [expected, size] = differences.along(direction, 1e-7);
    double allowed = kTolerance * std::max(size, 1.0);
    if (!(std::abs(differences.along(direction, 1e-6).value - expected) < allowed / 4))
      continue;

    bool mayBeNan = differences.contractsNonFinite();
    double actual = 0;
    std::vector<Tensor> gradients = differentiate(graph, grad);
    for (auto [input, gradient] : llvm::zip_equal(inputs, gradients))
      for (auto [slope, rate] : llvm::zip_equal(gradient.values, direction[input].values))
        actual += slope * rate;
    if (mayBeNan && std::isnan(actual))
      continue;
    EXPECT_NEAR(actual, expected, allowed) << "seed " << seed;
    ++compared;
  }
  RecordProperty("compared", compared);
  EXPECT_GT(compared, kSeeds * 3 / 4);
}

/// The gradient of the sum of `f(x)`.
std::vector<double> slopes(llvm::ArrayRef<double> at, llvm::function_ref<Value(Graph &, Value)> f) {
  Graph g;
  Value x = g.floats(at);
  Value y = f(g, x);
  return g.evaluate(g.grad(y, g.floatConstant(1, vt::shapeOf(y)), x).getResult(0));
}

TEST(Gradient, GoesToTheSecondOperandAtATieAndFollowsANan) {
  auto withZero = [](Elementwise kind) {
    return [=](Graph &g, Value x) { return g.apply(kind, {x, g.floatConstant(0)}); };
  };
  EXPECT_THAT(slopes({-1, 0, 1, kNan}, withZero(Max)), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(slopes({-1, 0, 1, kNan}, withZero(Min)), ElementsAre(1, 0, 0, 1));
  EXPECT_THAT(slopes({0}, [](Graph &g, Value x) { return g.apply(Max, {g.floatConstant(0), x}); }),
              ElementsAre(1));
}

TEST(Gradient, IsSharedAmongTheGreatestTerms) {
  EXPECT_THAT(slopes({3, 1, 3}, [](Graph &g, Value x) { return g.max(x, {0}); }),
              ElementsAre(0.5, 0, 0.5));
}

TEST(Gradient, IsFiniteAtZeroForAbsAndPow) {
  EXPECT_THAT(slopes({0}, [](Graph &g, Value x) { return g.apply(Abs, x); }), ElementsAre(0));
  EXPECT_THAT(slopes({0}, [](Graph &g, Value x) { return g.apply(Pow, {x, g.floatConstant(0)}); }),
              ElementsAre(0));
  EXPECT_THAT(slopes({2}, [](Graph &g, Value y) { return g.apply(Pow, {g.floatConstant(0), y}); }),
              ElementsAre(0));
}

TEST(Gradient, TakesNoNanFromTheBranchNotTaken) {
  auto safeRoot = [](Graph &g, Value x) {
    return g.apply(Select, {g.apply(Lt, {g.floatConstant(0), x}), g.apply(Sqrt, x), x});
  };
  EXPECT_THAT(slopes({-4, 0, 4}, safeRoot), ElementsAre(1, 1, 0.25));
}

TEST(Gradient, AddsUsesInProgramOrder) {
  // In f32, (2^24 + 1) - 2^24 is 0, and the reverse order gives 1.
  auto threeUses = [](Graph &g, Value x) {
    Value total = g.floatConstant(0);
    for (float factor : {0x1p24F, 1.0F, -0x1p24F})
      total = g.apply(Add, {total, g.apply(Mul, {x, g.floatConstant(factor)})});
    return total;
  };
  EXPECT_THAT(slopes({1}, threeUses), ElementsAre(0));
}

} // namespace
} // namespace voltaic::testing
