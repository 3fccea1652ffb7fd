// Weights as values, and what is written with them: `call`, `averaged`, `groups` and `record`.
#include "test/compiler/frontend/Waves.h"

namespace voltaic::frontend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kLine = R"(
model line()
    slope = param(2)
    offset = param(1)
    doubled = 2 * slope
    fn forward(x)
        return doubled * x + offset + (100 if training else 0)
)";

/// With the loss `output`, each weight's gradient is its slope.
const std::string kTrainingOnOutput = "fn itself(output, target)\n    return output\n"
                                      "dataset d\n    shape 1\n    batch 1\n"
                                      "train m on d\n    loss itself\n    lr 1\n";

TEST(Weights, AreListedInNameOrder) {
  EXPECT_THAT(Evaluated(R"(
model m
    second = batchnorm(2)
    first = sequential([linear(2, 3), relu])
    tied = first
    fn forward(x)
        return x
print [name_of(w) + " " + str(w.shape) for w in weights(m)]
)")
                  .log,
              ElementsAre(R"(["first.0.bias [3]", "first.0.weight [3, 2]", "second.bias [2]", )"
                          R"("second.weight [2]"])"));
}

TEST(Call, UsesOtherWeightsAndAnotherMode) {
  auto result = [](const std::string &expression) {
    return Machine(kLine + "model m\n    f = line()\n    fn forward(x)\n        return " +
                   expression + "\n" + kTrainingOnOutput)
        .call("infer", {{"input", {3}}})["prediction:0"];
  };
  EXPECT_THAT(result("call(f, [x])"), ElementsAre(13));
  EXPECT_THAT(result("call(f, [x], training=true) - f(x)"), ElementsAre(100));
  EXPECT_THAT(result("call(f, [x], weights=[10, 5]) + f(x)"), ElementsAre(53));
  EXPECT_THAT(result("call(f, [x], weights=weights(f)[::-1])"), ElementsAre(8));
  EXPECT_THAT(result("0 * x + call(f, [f.slope], weights=[0, 5])"), ElementsAre(20));
}

TEST(Call, OutsideAStepAModelDoesNotTrain) {
  EXPECT_THAT(compute("call(line(), [3], [10, 5])", kLine), ElementsAre(40));
}

TEST(Call, DifferentiatesThroughAnInnerStep) {
  Machine machine(R"(
model scale()
    w = param(3)
    fn forward(x)
        return w * x
model m
    f = scale()
    fn forward(x)
        slopes = grad(f(1) ** 2, weights(f))
        return call(f, [x], [w - 0.25 * g for w, g in zip(weights(f), slopes)])
)" + kTrainingOnOutput +
                  "    optimizer sgd\n");
  // The inner step halves w, so the outer gradient is x / 2.
  machine.train({{"input", {4}}});
  EXPECT_THAT(machine.state["f.w"], ElementsAre(1));
}

TEST(Averaged, TrainsTheModelAndEvaluatesItsAverage) {
  Machine machine(kLine + "m = averaged(line(), 0.75)\n" + kTrainingOnOutput +
                  "    optimizer sgd\n");
  EXPECT_THAT(machine.call("infer")["prediction:0"], ElementsAre(1));
  machine.train();
  machine.train();
  // The offset went from 1 to 0 and -1. The first has no share, and the others 0.75 and 1.
  EXPECT_THAT(machine.state["offset"], ElementsAre(-1));
  EXPECT_THAT(machine.call("infer")["prediction:0"], near({-1 / 1.75}, 1e-6));
}

TEST(Averaged, WithAPositiveCountTakesNoCorrection) {
  Machine machine(kLine + "m = averaged(line(), 0.75)\n" + kTrainingOnOutput +
                  "    optimizer sgd\n");
  // This is what release 0.1 stores after one step.
  machine.state["averaged_steps"] = {1};
  machine.state["averages.0.value"] = {1};
  machine.state["offset"] = {0};
  EXPECT_THAT(machine.call("infer")["prediction:0"], ElementsAre(0.75));
  machine.train();
  EXPECT_THAT(machine.call("infer")["prediction:0"], ElementsAre(0.3125));
}

TEST(Averaged, AFrozenWeightIsItsOwnAverage) {
  Machine machine(kLine + "m = averaged(line(), 0.75)\n" + kTrainingOnOutput +
                  "    freeze \"offset\"\n");
  machine.train();
  EXPECT_THAT(machine.call("infer")["prediction:0"], ElementsAre(1));
}

TEST(Groups, GiveEachWeightItsFirstMatch) {
  std::string script =
      kLine + "m = sequential([line(), line()])\n" + kTrainingOnOutput + "    optimizer ";
  Machine machine(script + R"(groups([["1.off*", sgd, 10], ["1.*", lion()], ["*", sgd()]]))");
  machine.train();
  EXPECT_THAT(machine.state["1.offset"], ElementsAre(-9));
  EXPECT_THAT(machine.state["1.slope"], ElementsAre(1));
  EXPECT_THAT(machine.state["0.offset"], ElementsAre(-3));
  EXPECT_THAT(errorOf(script + R"(groups([["*", sgd], ["1.*", adam]]))"),
              HasSubstr("the pattern `1.*` of `groups` gets no weight"));
  EXPECT_THAT(errorOf(script + R"(groups([["0.*", sgd]]))"),
              HasSubstr("no pattern of `groups` matches the weight `1.slope`"));
  EXPECT_THAT(errorOf(script + "groups([sgd])"), HasSubstr("a rule of `groups` is"));
}

TEST(Weights, TakeTheirNamesFromTheModelThatIsTrained) {
  Machine machine(kLine + "m = line()\nouter = sequential([m])\n" + kTrainingOnOutput +
                  R"(    optimizer groups([["offset", sgd, 3], ["slope", sgd]]))");
  machine.train();
  EXPECT_THAT(machine.state["offset"], ElementsAre(-2));
}

TEST(Weights, ExplainMistakes) {
  const std::pair<std::string, std::string> cases[] = {
      {"weights(relu)", "`weights` takes a model, but got the function `relu`"},
      {"weights()", "except inside an optimizer"},
      {"name_of(2 * linear(1, 1).weight)", "`name_of` takes a weight"},
      {"name_of(param(1))", "has no name yet"},
      {"call(linear(1, 1), ones([1]))", "the inputs of `call` must be a list"},
      {"call(linear(1, 1), [ones([1])], [1])", "`linear` has 2 weights, but `call` got 1"},
      {"call(linear(1, 1), [ones([1])], [1, 1])", "`bias` is f32[1], but `call` got f32[]"},
      {"record(\"a\", ones([2]))", "`record` takes a scalar"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorIn(expression), HasSubstr(expected));
}

} // namespace
} // namespace voltaic::frontend::test
