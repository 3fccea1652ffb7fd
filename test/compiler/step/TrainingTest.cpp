// Optimizers, schedules, the mean loss, and the properties of `train`.
#include "test/compiler/frontend/Harness.h"

#include <cmath>
#include <numbers>

namespace voltaic::frontend::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// The gradients of the weights `a` and `b` are the means of the two columns of the target.
const std::string kProbe = R"(
model m
    a = param(1)
    b = param(ones([1]))
    fn forward(x)
        return x * 0 + a * tensor([1, 0]) + b * tensor([0, 1])
fn probe(output, target)
    return sum(output * target, -1)
dataset d
    shape 2
    batch 1
train m on d
    loss probe
)";
const std::string kLayered = "model m\n    layers 2 3\ndataset d\ntrain m on d\n";

constexpr double kRate = 0.1;

/// The textbook rules in doubles, as PyTorch's manual gives them.
struct Textbook {
  double w = 1;
  double m = 0;
  double v = 0;
  int t = 0;

  void sgd(double g, double momentum, bool nesterov) {
    m = momentum * m + g;
    w -= kRate * (nesterov ? g + momentum * m : m);
  }
  void adam(double g, double b1 = 0.9, double b2 = 0.999, double eps = 1e-8) {
    m = b1 * m + (1 - b1) * g;
    v = b2 * v + (1 - b2) * g * g;
    w -= kRate * m / (1 - std::pow(b1, t)) / (std::sqrt(v / (1 - std::pow(b2, t))) + eps);
  }
  void adamw(double g, double decay) {
    w *= 1 - kRate * decay;
    adam(g);
  }
  void rmsprop(double g, double momentum) {
    v = 0.99 * v + 0.01 * g * g;
    sgd(g / (std::sqrt(v) + 1e-8), momentum, false);
  }
  void adagrad(double g) {
    v += g * g;
    w -= kRate * g / (std::sqrt(v) + 1e-8);
  }
  void lion(double g, double decay) {
    w -= kRate * (std::copysign(1, 0.9 * m + 0.1 * g) + decay * w);
    m = 0.99 * m + 0.01 * g;
  }
};

TEST(Optimizers, FollowTheTextbook) {
  using Rule = void (*)(Textbook &, double);
  const std::pair<std::string, Rule> cases[] = {
      {"sgd", [](Textbook &it, double g) { it.sgd(g, 0, false); }},
      {"sgd(0.9)", [](Textbook &it, double g) { it.sgd(g, 0.9, false); }},
      {"sgd(momentum=0.9, nesterov=true)", [](Textbook &it, double g) { it.sgd(g, 0.9, true); }},
      {"sgd\n    weight_decay 0.5", [](Textbook &it, double g) { it.sgd(g + it.w / 2, 0, false); }},
      {"adam", [](Textbook &it, double g) { it.adam(g); }},
      {"adam(b1=0, b2=0.9, eps=0.1)", [](Textbook &it, double g) { it.adam(g, 0, 0.9, 0.1); }},
      {"adamw", [](Textbook &it, double g) { it.adamw(g, 0.01); }},
      {"adamw(b1=0.9)\n    weight_decay 0.3", [](Textbook &it, double g) { it.adamw(g, 0.3); }},
      {"rms_prop", [](Textbook &it, double g) { it.rmsprop(g, 0); }},
      {"rmsprop(momentum=0.5)", [](Textbook &it, double g) { it.rmsprop(g, 0.5); }},
      {"adagrad", [](Textbook &it, double g) { it.adagrad(g); }},
      {"lion(weight_decay=0.1)", [](Textbook &it, double g) { it.lion(g, 0.1); }},
      {"chain([clip_by_global_norm(1), adam])",
       [](Textbook &it, double g) { it.adam(std::clamp(g, -1.0, 1.0)); }},
  };
  for (const auto &[optimizer, rule] : cases) {
    Machine machine(kProbe + "    lr 0.1\n    optimizer " + optimizer + "\n");
    Textbook expected;
    for (double gradient : {0.5, -2.0, 0.125, 3.0, 0.0, -0.25}) {
      machine.train({{"target", {gradient, 0}}});
      ++expected.t;
      rule(expected, gradient);
      EXPECT_THAT(machine.state["a"], near({expected.w}, 1e-6)) << optimizer << " " << expected.t;
    }
  }
}

TEST(Optimizers, ClipByTheNormOfAllWeights) {
  Machine machine(kProbe + "    lr 1\n    optimizer sgd\n    clip_grad 1\n");
  machine.train({{"target", {0, 0}}});
  machine.train({{"target", {3, 4}}});
  EXPECT_THAT(machine.state["a"], near({0.4}));
  EXPECT_THAT(machine.state["b"], near({0.2}));
}

TEST(Optimizers, AUsersOwnHasStateAndMasksWork) {
  std::string definitions = R"(
fn pull_back()
    fn update(grad, weight, lr, step)
        start = state(weight)
        calls = state(0)
        calls = calls + 1
        return start - weight + calls * 10 + step
    return update
fn is_vector(weight)
    return weight.ndim == 1
)";
  Machine own(definitions + kProbe + "    optimizer pull_back\n");
  own.train();
  own.train();
  EXPECT_THAT(own.state["b"], ElementsAre(22));
  EXPECT_THAT(own.state["b/calls"], ElementsAre(2));

  Machine masked(definitions + kProbe +
                 "    lr 1\n    optimizer adamw(weight_decay=0.5, mask=is_vector)\n");
  masked.train();
  EXPECT_THAT(masked.state["a"], ElementsAre(1));
  EXPECT_THAT(masked.state["b"], ElementsAre(0.5));
}

TEST(Optimizers, PlainSgdHasNoStateAndAdamDividesOnce) {
  EXPECT_EQ(Evaluated(kLayered + "    optimizer sgd\n").stateNames().size(), 2U);
  Evaluated adam(kLayered + "    optimizer adam\n");
  std::map<std::string, int> counts;
  adam.program().graph.get().lookupSymbol("train")->walk([&](mlir::Operation *op) {
    auto type =
        op->getNumResults() ? llvm::cast<mlir::ShapedType>(op->getResultTypes()[0]) : nullptr;
    if (type && type.getShape().equals({3, 2}))
      ++counts[op->getName().getStringRef().str()];
  });
  EXPECT_EQ(counts["vt.div"], 1);
  EXPECT_EQ(counts["vt.sqrt"], 1);
}

TEST(EdgeCases, IdleAdamMomentsNeverBecomeSubnormal) {
  Machine machine(kProbe + "    optimizer adam\n");
  machine.train({{"target", {0.01, 0}}});
  for (int step = 0; step < 2000; ++step) {
    machine.train();
    for (const char *moment : {"a/m", "a/v"})
      ASSERT_NE(std::fpclassify(static_cast<float>(machine.state.at(moment)[0])), FP_SUBNORMAL);
  }
  EXPECT_THAT(machine.state["a/m"], ElementsAre(0));
}

TEST(Schedules, FollowTheirFormulas) {
  auto wave = [](double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; };
  // At steps 0, 2, 6 and 11 of 12, with 2 steps an epoch.
  const std::pair<std::string, Numbers> cases[] = {
      {"lr 0.5", {0.5, 0.5, 0.5, 0.5}},
      {"lr cosine(1)", {1, wave(2.0 / 12), 0.5, wave(11.0 / 12)}},
      {"lr cosine(2, end=1, warmup=4)", {0, 1, 1 + wave(2.0 / 8), 1 + wave(7.0 / 8)}},
      {"lr linear_decay(13, end=1)", {13, 11, 7, 2}},
      {"lr step_decay(8, 3, factor=0.5)", {8, 8, 2, 1}},
      {"lr exponential_decay(8, 2, 0.5)", {8, 4, 1, std::pow(2, -2.5)}},
      {"lr 1\n    lr_schedule cosine", {1, wave(1.0 / 6), 0.5, wave(5.0 / 6)}},
      {"lr 1\n    lr_schedule step", {1, 1, 0.1, 0.01}},
      {"lr 1\n    warmup_steps 4", {0.25, 0.75, 1, 1}},
      {"lr fading", {12, 10, 6, 1}},
  };
  for (const auto &[lines, expected] : cases) {
    Machine machine("fn fading(step, total)\n    return total - step\n" + kProbe + "    " + lines);
    Numbers rates;
    for (double step : {0, 2, 6, 11})
      rates.push_back(machine.train(
          {{"step", {step}}, {"total_steps", {12}}, {"steps_per_epoch", {2}}})["record:lr"][0]);
    EXPECT_THAT(rates, near(expected)) << lines;
  }
}

const std::string kMasked = R"(
model m
    w = param(0)
    fn forward(x)
        return w + 0 * x
fn masked(output, target)
    return [(output - target) ** 2 / 2, target >= 0]
dataset d
    shape 1
    batch 4
train m on d
    loss masked
    metrics mae
    optimizer sgd
    lr 1
    gradient_accumulation 2
)";

TEST(EdgeCases, UnequalPartsAccumulateExactly) {
  Machine machine(kMasked);
  EXPECT_EQ(machine.script.program().program.training->rows_per_step, 8);
  Tensors results = machine.train({{"target", {4, 0, 0, 0, -1, -1, -1, -1}}});
  EXPECT_THAT(machine.state["w"], ElementsAre(1));
  EXPECT_THAT(results["metric_sum:loss"], ElementsAre(8));
  EXPECT_THAT(results["metric_weight:loss"], ElementsAre(4));
  EXPECT_THAT(results["metric_weight:mae"], ElementsAre(8));
  machine.train({{"target", Numbers(8, -1)}});
  EXPECT_THAT(machine.state["w"], ElementsAre(1));
}

TEST(EdgeCases, PaddingEntersNoSum) {
  Machine machine(kMasked);
  Numbers input(8, std::nan(""));
  input[0] = 0;
  Tensors results = machine.train({{"input", input}, {"target", {3, 9}}, {"live_rows", {1}}});
  EXPECT_THAT(machine.state["w"], ElementsAre(3));
  EXPECT_THAT(results["metric_sum:mae"], ElementsAre(3));
  EXPECT_THAT(results["metric_weight:mae"], ElementsAre(1));
  EXPECT_THAT(results["non_finite:loss"], ElementsAre(0));
}

TEST(Training, AnIgnoredLabelHasNoWeightEvenAfterArithmetic) {
  Machine machine("fn doubled(y, t)\n    return 2 * cross_entropy(y, t)\n"
                  "model m\n    layers 2 4\ndataset d\n    num_classes 4\n    batch 3\n"
                  "train m on d\n    loss doubled\n    metrics [accuracy]\n");
  Tensors results = machine.call("evaluate", {{"target", {0, -100, 3}}});
  EXPECT_THAT(results["metric_sum:loss"], near({4 * std::log(4)}));
  EXPECT_THAT(results["metric_weight:loss"], ElementsAre(2));
  EXPECT_THAT(results["metric_sum:accuracy"], ElementsAre(1));
  EXPECT_THAT(results["metric_weight:accuracy"], ElementsAre(2));
}

TEST(Training, FlagsTheWeightThatOverflows) {
  Tensors results =
      Machine(kProbe + "    optimizer sgd\n    lr 1e30\n").train({{"target", {1, 1e30}}});
  EXPECT_THAT(results["non_finite:loss"], ElementsAre(0));
  EXPECT_THAT(results["non_finite:a"], ElementsAre(0));
  EXPECT_THAT(results["non_finite:b"], ElementsAre(1));
}

TEST(Training, SkipsAStepThatOverflowsAndKeepsAllState) {
  Machine machine(kProbe + "    optimizer adam\n    on_nonfinite skip\n");
  machine.train({{"target", {1, 2}}});
  const Tensors before = machine.state;
  // Only Adam's second moment overflows.
  Tensors results = machine.train({{"target", {1, 1e30}}});
  EXPECT_EQ(machine.state, before);
  EXPECT_THAT(results["metric_sum:skipped"], ElementsAre(1));
  EXPECT_THAT(results["metric_weight:loss"], ElementsAre(0));
  results = machine.train({{"target", {1, 2}}});
  EXPECT_NE(machine.state["a"], before.at("a"));
  EXPECT_THAT(results["metric_sum:skipped"], ElementsAre(0));
}

TEST(Training, AugmentsBeforeItStandardizesAndOnlyInTraining) {
  Machine machine(R"(
model m
    w = param(1)
    fn forward(x)
        return w * x
fn shift(x, y)
    return [x + 10, y - 1]
dataset d
    shape 1
    batch 1
    standardize true
    augment shift
train m on d
    loss l1
)");
  Tensors batch{{"input", {3}}, {"input_mean:0", {1}}, {"input_deviation:0", {2}}};
  EXPECT_THAT(machine.call("evaluate", batch)["metric_sum:loss"], ElementsAre(1));
  EXPECT_THAT(machine.train(batch)["metric_sum:loss"], ElementsAre(7));
}

TEST(Datasets, SayWhatIsWrongWithTheirProperties) {
  const std::pair<std::string, std::string> cases[] = {
      {"inputs ones([2, 3])", "`inputs` needs `targets`"},
      {"targets ones([2])", "need `inputs` beside them"},
      {"inputs ones([2, 3])\n    targets ones([3])", "other arrays have 2 rows"},
      {"inputs 3\n    targets inputs", "a tensor whose first axis is the rows"},
      {"inputs param(ones([2]))\n    targets inputs", "cannot be computed from a weight"},
      {"inputs \"x.npy\"\n    targets inputs\n    type mnist", "not two of them"},
      {"source \"x.npy\"", "only of tokens"},
      {"source \"t.csv\"\n    label_col 0\n    target_cols 1", "not both"},
      {"source \"t.csv\"\n    id_cols -1", "at least 0"},
      {"type tiny_shakespeare", "needs a `context`"},
      {"augment flip", "`flip` is no choice for `augment`"},
  };
  for (const auto &[lines, expected] : cases)
    EXPECT_THAT(errorOf("dataset d\n    " + lines), HasSubstr(expected)) << lines;
}

TEST(Settings, OfHiddenLayersNeedOne) {
  EXPECT_THAT(Evaluated("model m\n    layers 3 2\n    dropout 0.5\n").messages,
              ElementsAre(HasSubstr("3: warning: `dropout` has no effect")));
  EXPECT_THAT(Evaluated("model m\n    layers 3 1\n    activation softmax\n").messages,
              ElementsAre(HasSubstr("3: warning: `softmax` of one output is always 1")));
}

TEST(Settings, AreAutomaticAsInVolta) {
  auto chosen = [](const std::string &layers) {
    Evaluated script("model m\n    layers " + layers + "\ndataset d\ntrain m on d\n");
    return script.setting("optimizer") + " " + script.setting("lr");
  };
  EXPECT_EQ(chosen("1 1 1"), "adam (automatic) 0.001 (automatic)");
  EXPECT_EQ(chosen("1 1 1 1"), "adam (automatic) 0.0007 (automatic)");
  EXPECT_EQ(chosen("1 1 1 1 1 1 1"), "adamw (automatic) 0.0003 (automatic)");

  Evaluated plain(kLayered);
  EXPECT_EQ(plain.setting("loss"), "mse (automatic)");
  EXPECT_EQ(plain.setting("epochs"), "10 (default)");
  EXPECT_EQ(plain.setting("batch"), "32 (default)");
  Evaluated labelled(kLayered, {{{"dataset.num_classes", "3"}}});
  EXPECT_EQ(labelled.setting("loss"), "cross_entropy (automatic)");
  EXPECT_EQ(labelled.setting("metrics"), "[accuracy] (automatic)");
}

TEST(Settings, AreInherited) {
  Evaluated script(R"(
rule "adagrad"
model xor
    layers 2 1
    optimizer sgd 0.5
    seed 7
dataset xor
    type xor
    batch 4
train xor on xor
train xor on xor
    optimizer rule
    batch 8
    early_stopping 3 0.01
train xor on xor
)");
  EXPECT_EQ(script.setting("optimizer", 0), "sgd (model)");
  EXPECT_EQ(script.setting("batch", 0), "4 (dataset)");
  EXPECT_EQ(script.setting("batch", 1), "8 (train)");
  EXPECT_EQ(script.program(1).program.training->patience, 3);
  EXPECT_EQ(script.program(1).program.training->min_delta, 0.01);
  EXPECT_EQ(script.setting("optimizer", 2), "adagrad (earlier train)");
  EXPECT_EQ(script.setting("lr", 2), "0.5 (model)");
  EXPECT_EQ(script.program(2).seed, 7);
  EXPECT_EQ(script.program(2).trainIndex, 2);
}

TEST(Settings, YieldToOverrides) {
  Evaluated script(kLayered + "    epochs 3\n    seed 1\n",
                   {{{"train.steps", "5"}, {"m.layers", "2 4 1"}, {"train.lr", "cosine(0.1)"}}, 9});
  const schema::TrainingT &training = *script.program().program.training;
  EXPECT_EQ(training.steps, 5);
  EXPECT_EQ(training.epochs, -1);
  EXPECT_EQ(training.seed, 9);
  EXPECT_EQ(script.setting("lr"), "cosine(0.1) (--set)");
  EXPECT_EQ(script.setting("m.layers"), "2 4 1 (--set)");
  EXPECT_EQ(script.setting("train.steps"), "absent");
  EXPECT_THAT(script.stateNames(), ::testing::Contains("layers.1.weight"));
  EXPECT_THAT(errorOf(kLayered, {{{"train.epoch", "1"}}}), HasSubstr("`train.epochs`?"));
  EXPECT_THAT(errorOf(kLayered, {{{"lr", "1"}}}), HasSubstr("`train.lr`?"));
}

TEST(Settings, CarryTheDevice) {
  const auto deviceOf = [](const std::string &line) {
    return Evaluated(kLayered + line).program().program.training->device;
  };
  EXPECT_EQ(deviceOf(""), schema::Device::Cpu);
  EXPECT_EQ(deviceOf("    device cuda\n"), schema::Device::Cuda);
  EXPECT_EQ(deviceOf("    device gpu\n"), schema::Device::Cuda);
  EXPECT_EQ(deviceOf("    device auto\n"), schema::Device::Auto);
}

TEST(Settings, ThatNeedNoNewCodeLeaveTheGraphAlone) {
  EXPECT_EQ(Evaluated(kLayered).graphText(),
            Evaluated(kLayered + "    steps 7\n    lr 0.3\n    seed 5\n").graphText());
}

TEST(Settings, ThatVoltaIgnoresGetAWarning) {
  Evaluated script("model m\n    layers 2 2 1\n    use f\n    layernorm off\n    memory 2GiB\n"
                   "dataset d\n    type xor\n    label_col 0\ntrain m on d\n    precision fp16\n");
  EXPECT_FALSE(script.failed);
  EXPECT_THAT(script.messages,
              ::testing::UnorderedElementsAre(StartsWith("3: warning: `use`"),
                                              StartsWith("8: warning: `label_col`"),
                                              HasSubstr("the fast mode is `int8`")));
}

TEST(Settings, ThatAreWrongAreRefusedTogether) {
  EXPECT_THAT(Evaluated(kLayered + "    epochs -1\n    lr 0\n").messages,
              ElementsAre(StartsWith("5: `epochs`"), StartsWith("6: `lr`")));
  const std::pair<std::string, std::string> cases[] = {
      {"epochs 1\n    steps 1", "not both"},
      {"epochs 1 2", "takes one value"},
      {"batch 2.5", "whole number"},
      {"batch 2147483647\n    gradient_accumulation 2147483647", "fewer than 2^31"},
      {"lr cosine", "needs its peak"},
      {"lr 1e-60", "range of f32"},
      {"lr cosine(1)\n    lr_schedule step", "needs a constant `lr`"},
      {"optimizer adma", "did you mean `adam`?"},
      {"optimizer adam(b1=1)", "5: `b1` must be at least 0 and below 1"},
      {"optimizer clip_by_global_norm", "needs its argument `limit`"},
      {"optimizer chain([sgd])\n    weight_decay 1", "no argument `weight_decay`"},
      {"optimizer sgd(weight_decay=1)\n    weight_decay 1", "given both"},
      {"loss norm", "`norm`"},
      {"metrics mae mae", "is taken"},
      {"device tpu", "no choice for `device`"},
  };
  for (const auto &[lines, expected] : cases)
    EXPECT_THAT(errorOf(kLayered + "    " + lines), HasSubstr(expected)) << lines;
  EXPECT_THAT(errorOf(kLayered, {{{"dataset.num_classes", "4"}}}), HasSubstr("has 4 classes"));
  EXPECT_THAT(errorOf("fn f(y, t)\n    return mean(y)\n" + kLayered + "    loss f"),
              HasSubstr("a value for each of the 32 rows"));
}

} // namespace
} // namespace voltaic::frontend::test
