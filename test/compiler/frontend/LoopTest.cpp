// `scan` and `vmap`, against the loops that they stand for.
#include "test/compiler/frontend/Waves.h"

#include <set>

namespace voltaic::frontend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kSteps = R"(
fn horner(total, digit)
    return [10 * total + digit, total]
fn fibonacci(pair, _)
    return [[pair[1], pair[0] + pair[1]], none]
fn both(_, items)
    return [none, [items[0] * items[1], 7]]
digits = tensor([[1, 2, 3], [4, 5, 6.0]])
)";

TEST(Scan, CarriesAndCollects) {
  const std::pair<std::string, Numbers> cases[] = {
      {"scan(horner, 0.0, digits[0])[0]", {123}},
      {"scan(horner, 0.0, digits[0])[1]", {0, 1, 12}},
      {"scan(horner, 0.0, digits[0], reverse=true)[1]", {32, 3, 0}},
      {"scan(horner, zeros([2]), digits, axis=1)[1]", {0, 1, 12, 0, 4, 45}},
      {"scan(horner, zeros([2]), digits, axis=-1)[0]", {123, 456}},
      {"stack(scan(fibonacci, [0, 1], arange(10))[0])", {55, 89}},
      {"concat(scan(both, none, [digits[0], digits[1]])[1])", {4, 10, 18, 7, 7, 7}},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_EQ(compute(expression, kSteps), expected) << expression;
}

TEST(Scan, StaysALoop) {
  auto lines = [](int turns) {
    Machine machine(fmt::format("{}model m\n    s = state(scan(horner, 0, arange({}))[0])\n"
                                "    fn forward(x)\n        return x\nsave m as \"w\"",
                                kSteps, turns));
    return std::ranges::count(machine.script.graphText(), '\n');
  };
  EXPECT_EQ(lines(5), lines(500));
}

const std::string kRecurrence = R"(
fn unroll(x)
    w = sin(x[0])
    fn step(h, item)
        h = tanh(h * w + item)
        return [h, h * h]
    last, all = scan(step, x[1], x)
    return last + all
fn slope(x)
    return grad(sum(unroll(x)), x)
fn nested(x)
    fn outer(total, row)
        return [total + cumsum(row * total), total]
    return scan(outer, ones([3]), x)[1]
fn descend(x)
    fn step(w, item)
        return [w - 0.3 * grad(sum((w * item - x[0]) ** 2), w), none]
    return scan(step, x[1], x)[0]
)";

TEST(Scan, HasTheRightSlopes) {
  for (const char *expression : {"unroll(x)", "slope(x)", "nested(x)", "descend(x)"})
    expectRightSlope(expression, "[3, 3]", kRecurrence);
}

TEST(Vmap, GivesTheBitsOfALoop) {
  for (std::string body : {"softmax(x) + shared[0]",
                           "x @ shared",
                           "shared @ x.T",
                           "x @ x",
                           "sum(x)",
                           "sum(x, 0)",
                           "max(x, 1)",
                           "shared",
                           "concat([x[::-1], shared])",
                           "reshape(x, [-1])[2:5]",
                           "shared[argmax(x, 1)]",
                           "x[[2, 0]]",
                           "take_along_axis(x, argmax(x, 1, true))",
                           "scatter_add(x, argmax(x, 0), 3)",
                           "max_pool2d(x[none, none], 2, 1)",
                           "spread(x, [3, 6], apart)",
                           "unroll(x)",
                           "cumsum(shared, 0) * x",
                           "nested(x)",
                           "descend(x)",
                           "vmap(softmax)(x)",
                           "grad(sum(x ** 3 * stop_gradient(xs[0])), x)"}) {
    std::string script = kWave + kRecurrence +
                         "xs = wave([4, 3, 3])\nshared = wave([3, 3], 1)\n"
                         "fn apart(at)\n    return [at[0], 2 * at[1]]\n"
                         "fn f(x)\n    return " +
                         body;
    EXPECT_EQ(compute("vmap(f)(xs)", script), compute("stack([f(x) for x in xs])", script)) << body;
  }
}

TEST(Vmap, ChoosesAxes) {
  std::string script = kSteps + "fn scale(x, by, plus=0)\n    return [x * by + plus, sum(x)]\n";
  EXPECT_THAT(compute("vmap(scale, [1, none])(digits, tensor([1, -1]), plus=1)[0]", script),
              ElementsAre(2, -3, 3, -4, 4, -5));
  EXPECT_THAT(compute("vmap(scale, 1, out_axis=1)(digits, 2)[0]", script),
              ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_THAT(compute("vmap(scale)(digits, 2)[1]", script), ElementsAre(6, 15));
}

TEST(Vmap, GivesEachCaseItsOwnGradient) {
  std::string script = kSteps + R"(
w = tensor([1, 0, -1.0])
doubled = 2 * w
fn for_weight(x)
    return grad(sum(doubled * x) ** 2, w)
fn for_item(x)
    return grad(sum(x * x * digits[0]), x)
)";
  EXPECT_THAT(compute("vmap(for_weight)(digits)", script),
              ElementsAre(-16, -32, -48, -64, -80, -96));
  EXPECT_THAT(compute("vmap(for_item)(digits)", script), ElementsAre(2, 8, 18, 8, 20, 36));
  expectRightSlope("vmap(unroll)(x)", "[2, 3, 3]", kRecurrence);
}

TEST(Loops, EveryTurnDrawsItsOwnNumbers) {
  std::string script = "fn one(x)\n    return uniform([2])\n"
                       "fn turn(carry, x)\n    return [carry, vmap(one)(arange(3))]\n"
                       "fn idle(carry, x)\n    return [carry + x, none]\n";
  Numbers drawn = compute("scan(turn, none, arange(4))[1]", script);
  EXPECT_EQ(std::set(drawn.begin(), drawn.end()).size(), 24U);
  EXPECT_THAT(compute("scan(turn, none, arange(9))[1][:4]", script), drawn);
  // A loop that draws nothing does not move the draws after it.
  EXPECT_EQ(compute("scan(idle, 0, zeros_like(arange(2)))[0] + one(0)", script),
            compute("one(0)", script));
}

TEST(Loops, PassOnWhatTheirTurnsRecordAndCheck) {
  Machine machine(R"(
model m
    table = param(tensor([10, 20, 60.0]))
    fn look(id)
        record("found", table[id])
        return table[id]
    fn step(total, ids)
        return [total + vmap(look)(ids), none]
    fn forward(x)
        record("found", 100)
        return scan(step, zeros([1]), int(x), axis=1)[0][:, none]
dataset d
    shape 3
    batch 1
train m on d
)");
  auto complaints = [](const Tensors &outputs) {
    int count = 0;
    for (const auto &[name, flags] : outputs)
      count += name.starts_with("bad_index:an index at test.vt:6:16 is outside 0 to 2") &&
               llvm::is_contained(flags, 1);
    return count;
  };
  Tensors fine = machine.call("evaluate", {{"input", {0, 1, -1}}});
  // The mean of 100 and the loop's own mean, 30.
  EXPECT_THAT(fine["metric_sum:found"], ElementsAre(65));
  EXPECT_EQ(complaints(fine), 0);
  EXPECT_EQ(complaints(machine.call("evaluate", {{"input", {0, 3, 1}}})), 1);
  EXPECT_EQ(complaints(machine.call("evaluate", {{"input", {0, 1, -4}}})), 1);
}

TEST(Loops, ExplainMistakes) {
  const std::pair<std::string, std::string> cases[] = {
      {"scan(horner, 0, digits[0])", "starts as i32[], but `horner` turns it into f32[]"},
      {"scan(horner, 0.0, digits)", "starts as f32[], but `horner` turns it into f32[3]"},
      {"scan(maximum, 0.0, digits)", "must return `[carry, output]`"},
      {"scan(horner, 0.0, 5)", "`arange(n)` gives n turns"},
      {"scan(both, none, [digits, digits.T])", "axes of one size, but got 2 and 3"},
      {"scan(horner, 0.0, digits, axis=2)", "has no axis 2"},
      {"vmap(relu)(1)", "no tensor to run over"},
      {"vmap(relu, [0, 0])(digits)", "`in_axes` has 2 items"},
      {"vmap(3)", "takes a function or a model"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorOf(kSteps + "y = " + expression), HasSubstr(expected));
  EXPECT_THAT(errorOf("model m\n    s = state(0)\n    fn forward(x)\n        s = s + 1\n"
                      "        return x\ny = call(vmap(m), [ones([2])], training=true)"),
              HasSubstr("4: the state `s` cannot change inside `scan` or `vmap`"));
}

} // namespace
} // namespace voltaic::frontend::test
