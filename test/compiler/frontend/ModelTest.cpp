// Members, names, state, random keys, and the statements that use a model.
#include "test/compiler/frontend/Harness.h"

#include <cmath>

namespace voltaic::frontend::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const std::string kTraining = "dataset d\n    shape 2\n    batch 1\ntrain m on d\n";

std::string modelWith(const std::string &members, const std::string &result) {
  return "model m\n" + members + "    fn forward(x)\n        return " + result + "\n" + kTraining;
}

TEST(Models, NameWeightsByTheirPath) {
  Evaluated script(R"(
model block(inner)
    norm = layernorm(2, bias=false)
    fn forward(x)
        return inner(norm(x))
model m
    blocks = [block(linear(2, 2, bias=false)) for i in 0..2]
    head = sequential([linear(2, 3), relu, linear(3, 1)])
    again = blocks[0]
    seen = state(0)
    fn forward(x)
        return head(again(blocks[1](x)))
save m as "w"
)");
  EXPECT_THAT(script.stateNames(),
              ElementsAre("blocks.0.norm.weight", "blocks.0.inner.weight", "blocks.1.norm.weight",
                          "blocks.1.inner.weight", "head.0.weight", "head.0.bias", "head.2.weight",
                          "head.2.bias", "seen"));
  EXPECT_FALSE(script.program().canInfer);
}

TEST(Models, ATiedWeightGetsBothGradients) {
  Machine machine(modelWith("    a = param(2)\n    b = a\n", "a * b * x") +
                  "    optimizer sgd\n    lr 1\n    loss l1\n");
  machine.train({{"input", {1, 1}}});
  EXPECT_EQ(machine.state, (Tensors{{"a", {-2}}}));
}

TEST(Models, VoltasFormIsDenseActivationNormDropout) {
  Machine machine("model m\n    layers 2 2 1\n    layernorm yes\n    dropout 0.5\n" + kTraining);
  EXPECT_THAT(machine.script.stateNames(),
              testing::IsSupersetOf({"layers.0.weight", "layers.1.bias", "norms.0.weight"}));
  machine.state["layers.0.weight"] = {1, 1, -1, 0};
  machine.state["layers.1.weight"] = {2, -1};
  machine.state["layers.1.bias"] = {0.5};
  // [1, 3] becomes [4, -1], [4, 0] and then about [1, -1].
  EXPECT_THAT(machine.call("infer", {{"input", {1, 3}}})["prediction:0"], near({3.5}));
}

TEST(Models, VoltasActivationsKeepTheirMeaning) {
  auto infer = [](const std::string &activation) {
    Machine machine("model m\n    layers 2 2 2\n    activation " + activation + "\n" + kTraining);
    machine.state["layers.0.weight"] = machine.state["layers.1.weight"] = {1, 0, 0, 1};
    return machine.call("infer", {{"input", {1, -2}}})["prediction:0"];
  };
  EXPECT_THAT(infer("softmax"), near({0.9525741, 0.0474259}));
  EXPECT_THAT(infer("gelu"), near({0.8411920, -0.0454023}));
  EXPECT_THAT(infer("gelu(approximate=false)"), near({0.8413447, -0.0455003}));
  EXPECT_THAT(infer("\"leakyrelu\""), near({1, -0.02}));
}

TEST(Models, StartFromTheDocumentedDistributions) {
  auto largest = [](const Numbers &values) {
    return std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
  };
  Machine volta("model m\n    layers 100 50\n");
  EXPECT_NEAR(largest(volta.state["layers.0.weight"]), 0.1995, 0.0005);
  EXPECT_THAT(volta.state["layers.0.bias"], Each(0));
  Machine torch(modelWith("    wide = linear(100, 50)\n", "x"));
  EXPECT_NEAR(largest(torch.state["wide.weight"]), 0.09975, 0.00025);
}

TEST(Random, AWeightDependsOnlyOnSeedAndName) {
  std::string pair = "    a = linear(2, 2)\n    b = linear(2, 2)\n";
  Tensors plain = Machine(modelWith(pair, "a(x)")).state;
  Tensors grown = Machine(modelWith("    c = linear(2, 9)\n" + pair, "a(x)")).state;
  Tensors reseeded = Machine(modelWith(pair, "a(x)"), {.overrides = {}, .seed = 7}).state;
  EXPECT_EQ(plain["b.weight"], grown["b.weight"]);
  EXPECT_NE(plain["b.weight"], plain["a.weight"]);
  EXPECT_NE(plain["b.weight"], reseeded["b.weight"]);
}

TEST(Random, ADrawDependsOnTheKeyAndItsPlaceButNotOnLayout) {
  std::string text = "fn noise(x)\n    return uniform(x.shape)\nfn first(y, t)\n    return y[0]\n" +
                     modelWith("    w = param(1)\n", "[noise(x) for i in 0..2]") +
                     "    loss first\n";
  Machine machine(text);
  Tensors drawn = machine.call("infer");
  EXPECT_NE(drawn["prediction:0"], drawn["prediction:1"]);
  EXPECT_NE(drawn, machine.call("infer", {{"key0", {1}}}));
  EXPECT_EQ(drawn, Machine("# A comment moves every line.\n" + text).call("infer"));
}

TEST(Models, DropoutScalesWhatItKeepsAndOnlyInTraining) {
  Machine machine(R"(
model m
    w = param(1)
    kept = state(zeros([4000]))
    fn forward(x)
        kept = dropout(ones([4000]), 0.75)
        return w * x * min(kept)
)" + kTraining);
  machine.train();
  EXPECT_THAT(machine.state["kept"], Each(testing::AnyOf(0, 4)));
  // Five standard deviations.
  EXPECT_NEAR(std::ranges::count(machine.state["kept"], 4), 1000, 137);
  EXPECT_THAT(machine.call("infer", {{"input", {1, 2}}})["prediction:0"], near({1, 2}));
}

const std::string kCounter = R"(
model counter()
    gain = param(1)
    seen = state(0)
    fn bump(copy)
        copy = copy + 100
        seen = seen + (1 if training else 10)
    fn forward(x)
        bump(seen)
        return x * gain * seen
)";

TEST(Models, OnlyTrainingKeepsState) {
  Machine machine(kCounter + "m = counter()\n" + kTraining);
  machine.train();
  machine.train();
  EXPECT_THAT(machine.call("infer", {{"input", {1, 0}}})["prediction:0"], ElementsAre(12, 0));
  machine.call("evaluate");
  EXPECT_THAT(machine.state["seen"], ElementsAre(2));
}

TEST(Models, FrozenPartsStayPutAndDoNotTrain) {
  std::string text =
      kCounter +
      modelWith("    a = counter()\n    b = counter()\n    c = param(1, trainable=false)\n",
                "c * b(a(x))");
  Machine machine(text + "    optimizer adamw\n    freeze \"a.*\"\n");
  machine.train({{"input", {1, 1}}});
  EXPECT_THAT(machine.state["a.gain"], ElementsAre(1));
  EXPECT_THAT(machine.state["c"], ElementsAre(1));
  EXPECT_THAT(machine.state["b.gain"], ElementsAre(testing::Lt(1)));
  EXPECT_THAT(machine.state["a.seen"], ElementsAre(10));
  EXPECT_THAT(machine.state["b.seen"], ElementsAre(1));
  EXPECT_THAT(errorOf(text + "    freeze \"z*\"\n"), HasSubstr("no weight matches `z*`"));
  EXPECT_THAT(errorOf(text + "    freeze \"*\"\n"), HasSubstr("no weight to train"));
}

TEST(Models, ExplainMistakes) {
  std::string weight = "    w = param(1)\n";
  const std::pair<std::string, std::string> cases[] = {
      {modelWith(weight, "linear(2, 2)(x)"), "4: a weight cannot be made during a step"},
      {modelWith(weight, "x + state(0)"), "4: a `state` cannot be made during a step"},
      {modelWith(weight, "sum(x)"), "first axis is the batch"},
      {modelWith(weight, "global_norm(x)"), "only inside an optimizer"},
      {modelWith("", "x"), "no weight to train"},
      {"far = linear(2, 2)\n" + modelWith(weight, "far(x)"), "not among its members"},
      {modelWith("    layers 2 2\n", "x"), "2: a model has either `layers` or a `forward`"},
      {"model m\n    seed 1\n", "needs `layers` or a `forward`"},
      {"model m\n    layers 2\n", "at least two widths"},
      {"model m\n    layers 2 0\n", "2: each size in `layers` must be from 1"},
      {"model m\n    layers 65536 65536\n", "2: a tensor must have fewer than 2^31"},
      {"model m\n    layers 2 2\n    activation rleu\n", "did you mean `relu`?"},
      {"model m\n    layers 2 2\n    dropout 1\n", "below 1"},
      {"model m\n    layers 3 2\n" + kTraining, "[..., 3], but got f32[1, 2]"},
      {"model m\n    s = state(0)\n    w = param(1)\n    fn forward(x)\n        s = x\n" +
           kTraining,
       "5: the state `s` is i32[], and cannot hold f32[1, 2]"},
  };
  for (const auto &[text, expected] : cases)
    EXPECT_THAT(errorOf(text), HasSubstr(expected)) << text;
}

TEST(Actions, ShareOneProgramWhereTheyCan) {
  std::string model = "model m\n    layers 2 1\n";
  std::string uses = "infer m\n    input 1 -2\n    input 0 0\nsave m as \"w\"\n";
  EXPECT_THAT(Evaluated(model + "load m as \"w\"\n" + kTraining + uses).log,
              ElementsAre("load m", "train m", "infer m on 2 rows", "save m to w"));
  EXPECT_THAT(Evaluated(model + "load m as \"w\"\ninfer m on \"x\" as \"y\"\n").log,
              ElementsAre("load m (untrained)", "infer m (untrained) to y"));
  EXPECT_THAT(Evaluated(model + uses).messages, ElementsAre(HasSubstr("its initial weights")));
  EXPECT_THAT(errorOf(model + "infer m\n    input 1 2 3\n"), StartsWith("4: `m` takes rows of 2"));
}

TEST(Actions, InferenceSeesAVariableThatChangedAfterTraining) {
  Evaluated script("k = 1\n" + modelWith("    w = param(1)\n", "k * w * x") +
                   "k = 2\ninfer m\n    input 1 1\n");
  EXPECT_THAT(script.log, ElementsAre("train m", "infer m (untrained) on 1 rows"));
}

TEST(Actions, NothingTrainsBeforeALaterError) {
  EXPECT_THAT(Evaluated("model m\n    layers 2 1\n" + kTraining + "print 1 / 0\n").log,
              testing::IsEmpty());
}

TEST(Datasets, TellTheirShapeAndReportTheHostsErrors) {
  EXPECT_THAT(Evaluated("dataset d\n    type mnist\nprint [d.shape, d.rows, d.num_classes]").log,
              ElementsAre("[[1, 28, 28], 60000, 10]"));
  EXPECT_EQ(errorOf("dataset d\n    source \"x.csv\"\nprint d.rows"), "1: cannot open the table");
  EXPECT_THAT(errorOf("dataset d\n    type minst\n"), HasSubstr("did you mean `mnist`?"));
}

} // namespace
} // namespace voltaic::frontend::test
