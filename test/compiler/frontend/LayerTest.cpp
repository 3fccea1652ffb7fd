// Attention, recurrent layers, norms and embeddings, against their definitions written as loops.
#include "test/compiler/frontend/Waves.h"

#include <llvm/ADT/Sequence.h>

#include <set>

namespace voltaic::frontend::test {
namespace {

using llvm::seq;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Row = llvm::ArrayRef<double>;

double dot(Row a, Row b) {
  double total = 0;
  for (auto [x, y] : llvm::zip_equal(a, b))
    total += x * y;
  return total;
}

Numbers affine(Row weight, Row x, Numbers bias) {
  for (auto [row, value] : llvm::enumerate(bias))
    value += dot(weight.slice(row * x.size(), x.size()), x);
  return bias;
}

Numbers attend(Row query, const std::vector<Row> &keys, const std::vector<Row> &values) {
  Numbers mixed(values.front().size());
  double total = 0;
  for (auto [key, value] : llvm::zip_equal(keys, values)) {
    double share = std::exp(dot(query, key) / std::sqrt(query.size()));
    total += share;
    for (auto [sum, item] : llvm::zip_equal(mixed, value))
      sum += share * item;
  }
  for (double &sum : mixed)
    sum /= total;
  return mixed;
}

TEST(Attention, ManyHeadsMatchTheDefinition) {
  for (bool causal : {false, true}) {
    for (const char *inputs : {"wave([1, 3, 4])", "wave([1, 3, 4]), wave([1, 3, 4])"}) {
      Tensors state =
          applyLayer("multihead_attention(4, 2)", fmt::format("f({}, causal={})", inputs, causal));
      Numbers x = wave(12);
      std::vector<Numbers> projected;
      for (size_t time : seq(3))
        projected.push_back(
            affine(state["f.in_proj_weight"], Row(x).slice(4 * time, 4), state["f.in_proj_bias"]));
      Numbers expected;
      for (int time : seq(3)) {
        Numbers heads;
        for (int start : {0, 2}) {
          std::vector<Row> keys, values;
          for (Row seen : llvm::ArrayRef(projected).take_front(causal ? time + 1 : 3)) {
            keys.push_back(seen.slice(4 + start, 2));
            values.push_back(seen.slice(8 + start, 2));
          }
          llvm::append_range(heads, attend(Row(projected[time]).slice(start, 2), keys, values));
        }
        llvm::append_range(expected,
                           affine(state["f.out_proj.weight"], heads, state["f.out_proj.bias"]));
      }
      EXPECT_THAT(state["result"], near(expected)) << causal << inputs;
    }
  }
}

TEST(EdgeCases, AQueryThatSeesNoKeyGivesZeroAndFiniteGradients) {
  for (std::string mask : {"seen", "where(seen, 0, -inf)"}) {
    std::string script = kWave +
                         "q, k, v = [wave([1, 1, 2, 2], i) for i in 3]\n"
                         "seen = tensor([[false, false], [false, true]])\n"
                         "y = attention(q, k, v, mask=" +
                         mask + ")";
    Numbers v = wave(4, 2);
    EXPECT_THAT(compute("y", script), near({0, 0, v[2], v[3]}));
    EXPECT_THAT(compute("concat(grad(sum(y), [q, k, v]))", script),
                near({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1}));
  }
}

TEST(Attention, AMaskedKeyAddsNothingHoweverLarge) {
  EXPECT_THAT(compute("attention(ones([1, 1]), tensor([[1], [inf]]), tensor([[2], [1e38]]), true)"),
              ElementsAre(2));
}

TEST(Attention, DropsSharesOnlyInTraining) {
  std::string script = "fn mix()\n    q = zeros([64, 1])\n"
                       "    return attention(q, q[:2], tensor([[1], [10]]), dropout=0.5)";
  EXPECT_THAT(compute("call(mix, [], training=false)", script), Each(5.5));
  Numbers dropped = compute("call(mix, [], training=true)", script);
  EXPECT_THAT(std::set(dropped.begin(), dropped.end()), ElementsAre(0, 1, 10, 11));
}

/// Runs `step(from input, from hidden)` over two sequences of three steps of width 2.
void expectRecurrence(const std::string &layer,
                      llvm::function_ref<void(Row, Row, Numbers &h, Numbers &c)> step) {
  Tensors state = applyLayer(layer + "(2, 3)", "f(wave([2, 3, 2]))");
  Numbers x = wave(12);
  Numbers expected;
  for (size_t row : seq(2)) {
    Numbers h(3), c(3);
    for (size_t time : seq(3)) {
      step(affine(state["f.weight_ih_l0"], Row(x).slice(6 * row + 2 * time, 2),
                  state["f.bias_ih_l0"]),
           affine(state["f.weight_hh_l0"], h, state["f.bias_hh_l0"]), h, c);
      llvm::append_range(expected, h);
    }
  }
  EXPECT_THAT(state["result"], near(expected));
  EXPECT_THAT(applyLayer(layer + "(2, 3)", "f.run(wave([2, 3, 2])[:, 1:], "
                                           "f.run(wave([2, 3, 2])[:, :1])[1])[0][1]")["result"],
              near(Row(expected).take_back(6)));
}

TEST(Recurrent, LstmMatchesItsDefinition) {
  expectRecurrence("lstm", [](Row a, Row b, Numbers &h, Numbers &c) {
    for (int i : seq(3)) {
      auto gate = [&](int number) { return a[3 * number + i] + b[3 * number + i]; };
      c[i] = logistic(gate(1)) * c[i] + logistic(gate(0)) * std::tanh(gate(2));
      h[i] = logistic(gate(3)) * std::tanh(c[i]);
    }
  });
}

TEST(Recurrent, GruMatchesItsDefinition) {
  expectRecurrence("gru", [](Row a, Row b, Numbers &h, Numbers &) {
    for (int i : seq(3)) {
      double keep = logistic(a[3 + i] + b[3 + i]);
      h[i] = (1 - keep) * std::tanh(a[6 + i] + logistic(a[i] + b[i]) * b[6 + i]) + keep * h[i];
    }
  });
}

TEST(Layers, HaveTheRightSlopes) {
  expectRightSlope("attention(x, sin(x), 2 * x, causal=true)", "[2, 3, 4]");
  for (std::string layer : {"lstm(4, 2)", "gru(4, 2)", "multihead_attention(4, 2)"}) {
    std::string definitions =
        "f = " + layer + "\nws = [wave(w.shape, i) for i, w in enumerate(weights(f))]";
    expectRightSlope("call(f, [x], ws)", "[2, 3, 4]", definitions);
    expectRightSlope("call(f, [wave([2, 3, 4])], [w * x for w in ws])", "[1]",
                     definitions + "\nws = [w + 1 for w in ws]");
  }
}

TEST(Norms, BatchNormUsesTheBatchInTrainingAndItsRecordAfterwards) {
  Machine machine(R"(
model m
    f = batchnorm(2, eps=0, momentum=0.5)
    seen = state(zeros([2, 2]))
    fn forward(x)
        seen = f(tensor([[1, 10], [3, 30.0]]))
        return x + seen[0]
dataset d
    shape 2
    batch 1
train m on d
    optimizer sgd
    lr 1e-30
)");
  machine.train();
  EXPECT_THAT(machine.state["seen"], near({-1, -1, 1, 1}));
  EXPECT_THAT(machine.state["f.running_mean"], near({1, 10}));
  // The record takes the unbiased variances, 2 and 200.
  EXPECT_THAT(machine.state["f.running_var"], near({1.5, 100.5}));
  EXPECT_THAT(machine.state["f.num_batches_tracked"], ElementsAre(1));
  EXPECT_THAT(machine.call("infer")["prediction:0"], near({0, 0}));
}

TEST(Norms, GroupNormTakesEachGroupAlone) {
  double low = 1 / std::sqrt(5.0);
  EXPECT_THAT(applyLayer("groupnorm(2, 4, eps=0)",
                         "f(tensor([[[1, 2], [3, 4], [0, 0], [8, 8.0]]]))")["result"],
              near({-3 * low, -low, low, 3 * low, -1, -1, 1, 1}));
}

TEST(Embedding, GivesRowsAndAddsTheGradientsOfRepeatedIds) {
  Tensors state = applyLayer("embedding(3, 2)", "f(tensor([[2, 0]]))");
  const Numbers &table = state["f.weight"];
  EXPECT_THAT(state["result"], ElementsAre(table[4], table[5], table[0], table[1]));
  EXPECT_THAT(applyLayer("embedding(3, 1)", "grad(sum(f(tensor([2, 0, 2]))), f.weight)")["result"],
              ElementsAre(1, 0, 2));
}

TEST(Layers, StartFromPyTorchsDistributions) {
  auto expectLimit = [](const std::string &layer, const std::string &weight, double limit) {
    Numbers values = applyLayer(layer, "0")["f." + weight];
    // Of 1000 uniform draws or more, one lies within 1% of the limit but for a chance of 4e-5.
    ASSERT_GE(values.size(), 1000U);
    double largest = std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    EXPECT_NEAR(largest / limit, 0.995, 0.005) << layer;
  };
  expectLimit("conv2d(8, 50, 3, groups=2)", "weight", 1 / 6.0);
  expectLimit("conv1d(8, 1000, 2)", "bias", 1 / 4.0);
  expectLimit("conv_transpose2d(50, 4, 3)", "weight", 1 / 6.0);
  expectLimit("lstm(10, 25)", "weight_ih_l0", 1 / 5.0);
  expectLimit("gru(10, 25)", "weight_hh_l0", 1 / 5.0);
  expectLimit("multihead_attention(36, 2)", "in_proj_weight", std::sqrt(6 / 144.0));
  expectLimit("multihead_attention(36, 2)", "out_proj.weight", 1 / 6.0);
  EXPECT_THAT(applyLayer("multihead_attention(4, 2)", "0")["f.out_proj.bias"], Each(0));
  EXPECT_THAT(applyLayer("embedding(200, 100)", "var(f.weight)")["result"], near({1}, 0.05));
}

TEST(Layers, ExplainMistakes) {
  const std::pair<std::string, std::string> cases[] = {
      {"embedding(3, 2)(ones([2]))", "takes a tensor of integer ids, but got f32[2]"},
      {"embedding(3, 2)(tensor([-1]))", "the index -1 is outside an axis of size 3"},
      {"lstm(3, 2)(ones([2, 3]))", "[batch, time, 3], but got f32[2, 3]"},
      {"multihead_attention(6, 4)", "cannot divide a width of 6 among 4 heads"},
      {"attention(eye(2), eye(3), eye(3))", "but got f32[2, 2], f32[3, 3] and f32[3, 3]"},
      {"attention(eye(2), eye(2), eye(2), mask=eye(3) > 0)", "bool[3, 3]"},
      {"attention(eye(2), eye(2), eye(2), mask=int(eye(2)))", "must be bool or f32"},
      {"groupnorm(3, 4)", "cannot divide 4 channels into 3 groups"},
      {"batchnorm(3)(eye(2))", "[batch, 3, ...], but got f32[2, 2]"},
      {"call(batchnorm(1), [eye(1)], training=true)", "more than one value for each channel"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorIn(expression), HasSubstr(expected));
}

} // namespace
} // namespace voltaic::frontend::test
