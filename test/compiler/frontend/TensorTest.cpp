// Tensor operations, activations and losses, against values worked out independently.
#include "test/compiler/frontend/Harness.h"

#include <cmath>
#include <numbers>

namespace voltaic::frontend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kOperands = "a = tensor([[1, 2, 3], [4, 5, 6.0]])\nv = tensor([1, 0, -1])";

Numbers gradientOf(const std::string &expression, const std::string &x) {
  return compute("grad(sum(" + expression + "), x)", "x = float(tensor(" + x + "))");
}

TEST(Tensors, FollowNumPy) {
  const std::pair<std::string, Numbers> cases[] = {
      {"a + v", {2, 2, 2, 5, 5, 5}},
      {"2 - v / 2", {1.5, 2, 2.5}},
      {"a * tensor([[1], [-1]])", {1, 2, 3, -4, -5, -6}},
      {"v ** 3 + 2.0 ** v + (v + 3) ** -1", {3.25, 1 + 1.0 / 3, 0}},
      {"tensor([-7, 7, 2147483647]) % 3", {2, 1, 1}},
      {"tensor([-7, 7]) % -3", {-1, -2}},
      {"tensor([-7.5, 7.5]) % 2", {0.5, 1.5}},
      {"v >= 0 and not v > 0 or v == -1", {0, 1, 1}},
      {"a.T", {1, 4, 2, 5, 3, 6}},
      {"transpose(reshape(arange(6), [1, 2, -1]), [2, 0, 1])", {0, 3, 1, 4, 2, 5}},
      {"a @ v", {-2, -2}},
      {"v @ a.T", {-2, -2}},
      {"v @ v", {2}},
      {"a @ a.T", {14, 32, 32, 77}},
      {"reshape(a, [2, 1, 3]) @ reshape(a, [2, 3, 1])", {14, 77}},
      {"reshape(a, [2, 1, 3]) @ reshape(v, [1, 3, 1])", {-2, -2}},
      {"reshape(a, [2, 1, 3]) @ a.T", {14, 32, 32, 77}},
      {"sum(a, 0)", {5, 7, 9}},
      {"sum(a > 2)", {4}},
      {"a - mean(a, -1, keepdims=true)", {-1, 0, 1, -1, 0, 1}},
      {"var(a, [0, 1])", {35.0 / 12}},
      {"max(a, 1) + min(a)", {4, 7}},
      {"argmax(tensor([[1, 3, 3], [5, 2, 5]]), -1)", {1, 0}},
      {"argmax(a)", {5}},
      {"logsumexp(tensor([1000, 1000.0]))", {1000 + std::numbers::ln2}},
      {"norm(tensor([3, 4.0]))", {5}},
      {"safe_reciprocal(2 * v)", {0.5, 0, -0.5}},
      {"one_hot(tensor([2, 0]), 3)", {0, 0, 1, 1, 0, 0}},
      {"arange(1, 8, 3) + abs(v)", {2, 4, 8}},
      {"tril(ones([2, 3])) + full([2, 1], 2)", {3, 2, 2, 3, 3, 2}},
      {"eye(2)", {1, 0, 0, 1}},
      {"clip(a, 2, 5) * sign(v)", {2, 0, -3, 4, 0, -5}},
      {"int(a / -2)", {0, -1, -1, -2, -2, -3}},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(compute(expression, kOperands), near(expected)) << expression;
}

TEST(Tensors, KeepIntegersExact) {
  const std::pair<std::string, Numbers> cases[] = {
      {"max(n)", {20240131}},
      {"min(-n)", {-20240131}},
      {"argmax(n)", {1}},
      {"argmin(tensor([16777217, 16777216]))", {1}},
      {"sum(n + tensor([0, 1]))", {40480261}},
      {"n @ tensor([-100, 101])", {20240331}},
      {"einsum(\"i,j->ji\", n, tensor([3]))", {60720387, 60720393}},
      {"scatter_add(n, [1, 0], 2)", {20240131, 20240129}},
      {"tensor([4099]) ** tensor([2])", {16801801}},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_EQ(compute(expression, "n = tensor([20240129, 20240131])"), expected) << expression;
}

TEST(Tensors, PromoteTypes) {
  Evaluated script(kOperands +
                   "\nprint str([v + 1, v + 1.0, v / 1, (v > 0) + (v > 0), v < a, v @ v, "
                   "sum(v), mean(v), flatten(ones([2, 3, 4])), where(v > 0, 1, 0.5)])");
  EXPECT_THAT(script.log, ElementsAre("[i32[3], f32[3], f32[3], i32[3], bool[2, 3], i32[], i32[], "
                                      "f32[], f32[2, 12], f32[3]]"));
}

TEST(Tensors, ExplainMistakesAtTheUsersLine) {
  const std::pair<std::string, std::string> cases[] = {
      {"ones([2, 3]) + arange(4)", "the shapes in `+` do not broadcast: f32[2, 3] and i32[4]"},
      {"ones([2, 3]) @ ones([2, 3])", "inner sizes of `@` differ: 3 and 2"},
      {"ones([2, 1, 1]) @ ones([3, 1, 1])", "leading axes"},
      {"softmax(ones([2]), axis=1)", "shape [2] has no axis 1 (inside `softmax`)"},
      {"linear(4, 2)(ones([5, 3]))", "shape [..., 4], but got f32[5, 3]"},
      {"mse(ones([5, 1]), ones([5]))", "but got f32[5, 1] and f32[5]"},
      {"sum(ones([2, 2]), [0, -2])", "one axis twice"},
      {"reshape(ones([6]), [4, -1])", "cannot reshape f32[6]"},
      {"reshape(ones([6]), [-1, -1])", "only one size"},
      {"transpose(ones([2, 2]), [0])", "every axis"},
      {"zeros([2, 0])", "at least 1"},
      {"zeros([65536, 32768])", "fewer than 2^31"},
      {"zeros([65536, 1]) + zeros([32768])", "fewer than 2^31"},
      {"zeros([65536, 1]) @ zeros([1, 32768])", "fewer than 2^31"},
      {"zeros([1 for i in 0..9])", "at most 8 axes"},
      {"tensor([[1], [2, 3]])", "equal lengths"},
      {"arange(2) + 2 ** 40", "too large for i32"},
      {"ones([2]) * 1e39", "too large for f32"},
      {"where(ones([2]), 1, 2)", "true or false"},
      {"1 if ones([]) > 0 else 2", "known at compile time"},
      {"grad(ones([2]), ones([2]))", "an f32 scalar"},
      {"ones([2]).view(2)", "write `reshape(x, [rows, -1])`"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorIn(expression),
                testing::AllOf(HasSubstr(expected), testing::Not(HasSubstr("elsewhere"))));
}

TEST(Random, DrawsHaveTheirDistribution) {
  // Each bound is five standard errors of 20,000 draws.
  EXPECT_THAT(compute("mean(normal([20000], std=2))"), near({0}, 0.071));
  EXPECT_THAT(compute("var(normal([20000]))"), near({1}, 0.05));
  EXPECT_THAT(compute("mean(abs(normal([20000])) < 1)"), near({0.6827}, 0.017));
  EXPECT_THAT(compute("mean(uniform([20000], -1, 2))"), near({0.5}, 0.031));
  EXPECT_THAT(compute("mean(bernoulli([20000], 0.2))"), near({0.2}, 0.015));
  EXPECT_THAT(compute("mean(normal([20000]) * normal([20000]))"), near({0}, 0.036));
}

TEST(Activations, MatchTheirFormulasAndSlopes) {
  using Formula = double (*)(double);
  const std::pair<std::string, Formula> cases[] = {
      {"relu(x)", [](double x) { return std::max(x, 0.0); }},
      {"leaky_relu(x)", [](double x) { return x > 0 ? x : 0.01 * x; }},
      {"sigmoid(x)", logistic},
      {"tanh(x)", [](double x) { return std::tanh(x); }},
      {"silu(x)", [](double x) { return x * logistic(x); }},
      {"gelu(x)", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {"gelu(x, approximate=true)",
       [](double x) { return x * logistic(1.5957691216 * (x + 0.044715 * x * x * x)); }},
      {"elu(x)", [](double x) { return x > 0 ? x : std::exp(x) - 1; }},
      {"softplus(x)", [](double x) { return std::log(1 + std::exp(x)); }},
  };
  const std::string points = "[-200, -3, -0.5, 0, 0.25, 2, 200]";
  for (const auto &[expression, formula] : cases) {
    Numbers values;
    Numbers slopes;
    for (double x : {-200.0, -3.0, -0.5, 0.0, 0.25, 2.0, 200.0}) {
      values.push_back(formula(x));
      // From the left, which is also the choice at a kink.
      slopes.push_back((formula(x) - formula(x - 1e-6)) / 1e-6);
    }
    EXPECT_THAT(compute(expression, "x = tensor(" + points + ")"), near(values)) << expression;
    EXPECT_THAT(gradientOf(expression, points), near(slopes)) << expression;
  }
}

TEST(Activations, SoftmaxSurvivesLargeLogits) {
  std::string x = "x = tensor([[1000, 1001], [0, -inf]])";
  EXPECT_THAT(compute("softmax(x)", x), near({logistic(-1), logistic(1), 1, 0}));
  EXPECT_THAT(compute("exp(log_softmax(x, axis=0))", x), near({1, 1, 0, 0}));
}

TEST(Activations, ReluKeepsNaN) {
  EXPECT_THAT(compute("relu(zeros([]) / zeros([]))"), ElementsAre(testing::IsNan()));
}

TEST(Layers, NormalizeEachRow) {
  double scale = 1 / std::sqrt(2.0 / 3 + 1e-5);
  auto apply = [](const std::string &layer) {
    return Machine("model m\n    f = " + layer + "\n    fn forward(x)\n        return f(x)\n" +
                   "dataset d\n    shape 3\n    batch 1\ntrain m on d\n")
        .call("infer", {{"input", {1, 2, 3}}})["prediction:0"];
  };
  EXPECT_THAT(apply("layernorm(3)"), near({-scale, 0, scale}));
  double rms = std::sqrt(14.0 / 3);
  EXPECT_THAT(apply("rmsnorm(3)"), near({1 / rms, 2 / rms, 3 / rms}));
}

TEST(Losses, MatchTheirFormulas) {
  std::string operands = "y = tensor([[1, -2.0], [0.5, 3]])\nt = tensor([[0.25, 0.75], [1, 0]])";
  auto bce = [](double y, double t) {
    return -t * std::log(logistic(y)) - (1 - t) * std::log(logistic(-y));
  };
  // With two classes, a probability is the logistic function of the logits' difference.
  auto nll = [](double difference) { return -std::log(logistic(difference)); };
  const std::pair<std::string, Numbers> cases[] = {
      {"mse(y, t)", {0.5625, 7.5625, 0.25, 9}},
      {"l1(y, t)", {0.75, 2.75, 0.5, 3}},
      {"mae(y, t)", {0.75, 2.75, 0.5, 3}},
      {"huber(y, t, delta=2)", {0.28125, 3.5, 0.125, 4}},
      {"binary_cross_entropy(y, t)", {bce(1, 0.25), bce(-2, 0.75), bce(0.5, 1), bce(3, 0)}},
      {"cross_entropy(y, t)", {0.25 * nll(3) + 0.75 * nll(-3), nll(-2.5)}},
      {"cross_entropy(y, tensor([1, -100]))", {nll(-3), 0}},
      {"cross_entropy(y, tensor([0, 1]), label_smoothing=0.2)",
       {0.9 * nll(3) + 0.1 * nll(-3), 0.9 * nll(2.5) + 0.1 * nll(-2.5)}},
      {"accuracy(y, tensor([0, 0]))", {1, 0}},
      {"accuracy(y, 1 - t)", {1, 1}},
      {"accuracy(tensor([[2], [-1.0]]), ones([2, 1]))", {1, 0}},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(compute(expression, operands), near(expected)) << expression;
}

TEST(Losses, HaveTheRightSlopes) {
  EXPECT_THAT(gradientOf("cross_entropy(x, tensor([1]))", "[[1, 2]]"),
              near({logistic(-1), -logistic(-1)}));
  EXPECT_THAT(gradientOf("binary_cross_entropy(x, full([3], 0.25))", "[-200, 0, 2]"),
              near({-0.25, 0.25, logistic(2) - 0.25}));
  EXPECT_THAT(gradientOf("huber(x, zeros([3]))", "[-3, 0, 0.5]"), near({-1, 0, 0.5}));
}

TEST(EdgeCases, NormAtZeroHasNoGradient) {
  EXPECT_THAT(gradientOf("norm(x)", "[0, 0]"), ElementsAre(0, 0));
  EXPECT_THAT(gradientOf("safe_norm(x)", "[0, 0]"), ElementsAre(0, 0));
  EXPECT_THAT(gradientOf("safe_norm(x)", "[3, 4]"), near({0.6, 0.8}));
}

TEST(EdgeCases, TheBranchNotTakenGivesNoNaN) {
  std::string branch = "where(x > 0, sqrt(x), x)";
  EXPECT_THAT(compute("sum(" + branch + ")", "x = tensor([-1, 0, 4.0])"), ElementsAre(1));
  EXPECT_THAT(gradientOf(branch, "[-1, 0, 4]"), ElementsAre(1, 1, 0.25));
}

TEST(EdgeCases, CrossEntropyOfMinusInfinity) {
  for (std::string target : {"tensor([[1, 0.0]])", "tensor([0])"}) {
    std::string loss = "cross_entropy(x, " + target + ")";
    EXPECT_THAT(compute(loss, "x = tensor([[0, -inf]])"), ElementsAre(0));
    EXPECT_THAT(gradientOf(loss, "[[0, -inf]]"), ElementsAre(0, 0));
  }
}

TEST(Grad, NestsAndStops) {
  EXPECT_THAT(gradientOf("grad(sum(x ** 3), x)", "[1, 2]"), near({6, 12}));
  EXPECT_THAT(gradientOf("x * stop_gradient(x)", "[3]"), ElementsAre(3));
}

} // namespace
} // namespace voltaic::frontend::test
