// Plain values, control flow, scopes, overrides and limits.
#include "lang/StdLibrary.h"
#include "test/compiler/frontend/Harness.h"

namespace voltaic::frontend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<std::string> printed(const std::string &text, const Options &options = {}) {
  Evaluated script(text, options);
  EXPECT_FALSE(script.failed) << testing::PrintToString(script.messages);
  return script.log;
}

TEST(Script, EvaluatesExpressions) {
  const std::pair<std::string, std::string> cases[] = {
      {"1 + 2 * 3", "7"},
      {"7 / 2", "3.5"},
      {"8 / 2", "4"},
      {"1e-7", "0.0000001"},
      {"0.1 + 0.2", "0.30000000000000004"},
      {"0.1 + 0.2 == 0.3", "true"},
      {"[-7 % 3, 7 % -3, 7.5 % 2]", "[2, -2, 1.5]"},
      {"[2 ** 62, 2 ** -2, -2 ** 2, 9 ** 0.5]", "[4611686018427387904, 0.25, -4, 3]"},
      {"[exp(1), log(1), 8 ** (1 / 3)]", "[2.7182817, 0, 2]"},
      {"[abs(-3), floor(-2.5), int(-2.5), max(2, 3), min([4, 1, 2]), sum([1, 2])]",
       "[3, -3, -2, 3, 1, 3]"},
      {"\"a\" + str(1)", "a1"},
      {"[1] + [\"b\", none]", "[1, \"b\", none]"},
      {"[i * i for i in 1..4]", "[1, 4, 9]"},
      {"[i for i in 0..9 if i % 4 == 1]", "[1, 5]"},
      {"[i * x for i, x in enumerate([5, 6, 7])]", "[0, 6, 14]"},
      {"[[1, 2, 3][1:], [1, 2, 3][::-2], [1, 2][5:]]", "[[2, 3], [3, 1], []]"},
      {"[10, 20, 30][-1] + [10, 20][4 / 4]", "50"},
      {"[1, [2]] == [1, [2]] and not [1] == [1, 2]", "true"},
      {"false and 1 / 0 > 0", "false"},
      {"1 if 2 > 3 else inf", "inf"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(printed("print " + expression), ElementsAre(expected)) << expression;
}

TEST(Script, RefusesBadExpressions) {
  const std::pair<std::string, std::string> cases[] = {
      {"9223372036854775807 + 1", "overflows"},
      {"2 ** 63", "overflows"},
      {"1 / 0", "division by zero"},
      {"1 % 0", "division by zero"},
      {"1 / 1e-17", "too close to zero"},
      {"1e308 * 10", "not a finite number"},
      {"sqrt(-1)", "not a finite number"},
      {"9007199254740993 * 1.0", "too large to become a float"},
      {"1 + \"a\"", "cannot apply `+` to 1 and the string \"a\""},
      {"1 == \"a\"", "cannot apply `==`"},
      {"1 if 1 else 2", "a condition must be true or false"},
      {"[1, 2][2]", "the index 2 is outside a list of 2"},
      {"[1, 2][0.5]", "must be a whole number"},
      {"relu(1, 2)", "`relu` takes 1 argument, but got 2"},
      {"relu()", "`relu` needs its argument `x`"},
      {"gelu(1, aproximate=true)", "did you mean `approximate`?"},
      {"gelu(1, x=2)", "got its argument `x` twice"},
      {"pi(2)", "cannot be called"},
      {"training", "only during a step"},
      {"[1].append(2)", "`xs = xs + [x]`"},
      {"zip([1], [1, 2])", "lists of one length"},
      {"[a for a, b in [[1]]]", "cannot unpack a list of 1 into 2 names"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorOf("print " + expression), HasSubstr(expected)) << expression;
}

TEST(Script, RunsVoltaControlFlow) {
  EXPECT_THAT(printed(R"(
total 0
fn add(n)
    total = total + n
fn factorial(n)
    if n <= 1
        return 1
    rest factorial(n - 1)
    return n * rest
for i in 2..5
    add(i)
loop 2
    step 10
    add(step)
for i in 2
    if i == 0
        print "zero"
    elif i == 1
        print add(0)
print total
print factorial(20)
)"),
              ElementsAre("zero", "unit", "29", "2432902008176640000"));
}

TEST(Script, DeclaredVariablesKeepTheirType) {
  EXPECT_THAT(printed("x 0.5\nx = 2\nprint type_of(x)\nn 8\nn = n / 2\nprint type_of(n)"),
              ElementsAre("float", "int"));
  EXPECT_THAT(errorOf("n 7\nn = n / 2"), HasSubstr("must be a whole number, but is 3.5"));
  EXPECT_THAT(errorOf("s \"a\"\ns = true"), HasSubstr("`s` is a string"));
}

TEST(Script, ScopesArePythons) {
  EXPECT_THAT(printed(R"(
h = 1
fn shadow()
    h = 2
    return h
fn adder(a, b=10)
    fn add(x)
        return a + b + x
    return add
for i in 0..3
    last = i
squares = [h for h in [7]]
q, r = [shadow(), adder(1)(100)]
print [h, q, r, last, adder(b=2, a=3)(0), squares]
)"),
              ElementsAre("[1, 2, 111, 2, 5, [7]]"));
}

TEST(Script, AUsersNameDoesNotDisturbTheLibrary) {
  EXPECT_THAT(printed("sum = 5\nfn maximum(a, b)\n    return 0\nprint [sum([sum, 1]), relu(3)]"),
              ElementsAre("[6, 3]"));
}

TEST(Script, GathersTheRemainingArguments) {
  EXPECT_THAT(printed("fn f(a, *others)\n    return [a, others]\nprint f(1, 2, 3)\nprint f(a=1)"),
              ElementsAre("[1, [2, 3]]", "[1, []]"));
}

TEST(Script, MayHoldAnyFileOfTheLibrary) {
  for (const lang::StdFile &file : lang::stdLibrary())
    EXPECT_FALSE(Evaluated(std::string(file.text)).failed) << file.name;
}

TEST(Script, BuildsStructs) {
  std::string point = "struct point\n    x float\n    name str\n";
  EXPECT_THAT(printed(point + "p = point(1, \"a\")\nprint p.x / 2\nprint p"),
              ElementsAre("0.5", "point(1, \"a\")"));
  EXPECT_THAT(errorOf(point + "print point(1, 2)"), HasSubstr("the field `name` of `point`"));
  EXPECT_THAT(errorOf(point + "print point(1, \"a\").nme"), HasSubstr("did you mean `name`?"));
}

TEST(Script, ReportsSeveralErrorsButNotTheirConsequences) {
  Evaluated script("print 1\na = 1 / 0\nprint a + 1\nprint 2\nprint [1][3]\n");
  EXPECT_THAT(script.messages, ElementsAre(StartsWith("2: division"), StartsWith("5: the index")));
  EXPECT_THAT(script.log, ElementsAre("1"));
}

TEST(Script, RefusesANameBeforeItsDefinition) {
  EXPECT_THAT(errorOf("print f(1)\nfn f(x)\n    return x"), StartsWith("1: `f` has no value here"));
}

TEST(Overrides, ReplaceTheFirstValueOfAVariable) {
  std::string text = "w = 2\nw = w * 3\nrate 0.5\nname \"a\"\nprint [w, type_of(rate), name]";
  EXPECT_THAT(printed(text, {{{"w", "1"}, {"w", "2*5"}, {"rate", "1"}, {"name", "x y.csv"}}}),
              ElementsAre("[30, \"float\", \"x y.csv\"]"));
  EXPECT_THAT(errorOf(text, {{{"rat", "1"}}}), HasSubstr("did you mean `rate`?"));
  EXPECT_THAT(errorOf(text, {{{"w", "\"wide\""}}}), HasSubstr("`w` must be a number"));
  EXPECT_THAT(errorOf(text, {{{"train.epochs", "1"}}}), HasSubstr("matches nothing"));
}

TEST(Limits, AllowDeepButNotEndlessRecursion) {
  std::string down = "fn down(n)\n    if n > 1\n        return 1 + down(n - 1)\n    return 1\n";
  EXPECT_THAT(printed(down + "print down(128)"), ElementsAre("128"));
  EXPECT_THAT(errorOf(down + "print down(129)"), HasSubstr("calls nest more than 128 deep"));
  std::string nested = std::string(100, '[') + "f(n)" + std::string(100, ']');
  EXPECT_THAT(errorOf("fn f(n)\n    return " + nested + "\nf(1)"), HasSubstr("nest more than"));
}

TEST(Limits, AllowALongLoopThatReturnsEarly) {
  EXPECT_THAT(
      printed("fn f()\n    loop 10 ** 9\n        if 1 < 2\n            return 7\nprint f()"),
      ElementsAre("7"));
}

TEST(Limits, StopRunawayScripts) {
  const std::pair<std::string, std::string> cases[] = {
      {"loop 10 ** 9\n    print 1 / 0", "steps to evaluate"},
      {"xs = [i for i in 0..1000]\nfor i in 10 ** 15\n    ys = xs + xs", "steps to evaluate"},
      {"xs = [1]\nloop 99\n    xs = xs + xs", "a list may hold at most"},
      {"xs = [1]\nloop 99\n    xs = [xs, xs]", "a list may hold at most"},
      {"xs = [1]\nloop 99\n    xs = [xs]", "lists may nest at most"},
      {"s = \"a\"\nloop 99\n    s = s + s", "a string may hold at most"},
      {"x = ones([2])\nloop 10 ** 6\n    x = x * x * x * x", "the graph has more than"},
  };
  for (const auto &[text, expected] : cases)
    EXPECT_THAT(errorOf(text), HasSubstr(expected)) << text;
}

} // namespace
} // namespace voltaic::frontend::test
