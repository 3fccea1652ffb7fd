#include "lang/Parser.h"
#include "lang/Lexer.h"
#include "test/lang/Messages.h"

#include <gtest/gtest.h>

namespace voltaic::lang {
namespace {

using Cases = std::initializer_list<std::pair<std::string_view, std::string_view>>;

/// The tree, or the errors if there are any.
std::string parsed(std::string_view text) {
  const SourceFile file("t.vt", text);
  Diagnostics diagnostics;
  const Program program = parse(file, diagnostics);
  return diagnostics.hasErrors() ? messages(diagnostics) : dump(program);
}

void expectParsed(Cases cases) {
  for (auto [text, expected] : cases)
    EXPECT_EQ(parsed(text), std::string(expected) + "\n") << text;
}

void expectExpressions(Cases cases) {
  for (auto [text, expected] : cases)
    EXPECT_EQ(parsed("print " + std::string(text)), "print " + std::string(expected) + "\n");
}

TEST(Lexer, DumpsPlacesAndKinds) {
  const SourceFile file("t.vt", "if a # why\n\tb = \"é\" 1..2.5");
  Diagnostics diagnostics;
  EXPECT_EQ(dump(lex(file, diagnostics)),
            "1:1 keyword if\n1:4 name a\n1:11 newline\n2:2 indent\n2:2 name b\n2:4 symbol =\n"
            "2:6 string \"é\"\n2:10 int 1\n2:11 symbol ..\n2:13 float 2.5\n2:16 newline\n"
            "2:16 dedent\n2:16 end\n");
}

TEST(Lexer, ReadsLiterals) {
  expectExpressions({{"10_000", "10000"},
                     {"1e-3", "0.001"},
                     {"2.5E+2", "250.0"},
                     {"9223372036854775807", "9223372036854775807"},
                     {R"("a\"\\\n\t\q # {x}")", R"("a\"\\\n\tq # {x}")"},
                     {"\"a\\\nb\"", R"("a\nb")"}});
}

TEST(Lexer, AcceptsFilesAsEditorsSaveThem) {
  for (const char *text : {"if a\n    b 1\n", "\xEF\xBB\xBFif a\r\n    b 1\r\n", "if a\r  b 1",
                           "if a\n\n  # é\n\tb 1 // why\n \t \n"})
    EXPECT_EQ(parsed(text), "if a\n  declare b 1\n") << text;
}

TEST(Lexer, ReportsEachFaultOnce) {
  expectParsed({
      {"x 9223372036854775808", "1:3 this number is beyond the range of a 64-bit integer"},
      {"x 1e999", "1:3 this number is beyond the range of a 64-bit float"},
      {"x .5", "1:3 a decimal point needs a digit before it (write `0.5`)"},
      {"x 5.", "1:3 a decimal point needs a digit after it (write `5.0`)"},
      {"x f(\"a)\ny g(1)", "1:5 this string has no closing quote"},
      {"x 'a'", "1:3 unexpected character `'` (a string goes in straight double quotes)"},
      {"x (a ^ 2)", "1:6 unexpected character `^` (a power is written `**`)"},
      {"x f(1\ny g(2)", "1:4 this `(` is never closed"},
      {"x f(1]", "1:6 this `]` cannot close `(`"},
      {"x 1)", "1:4 this `)` closes nothing"},
      {"if a\n    b 1\n  c 1\n  d 1", "3:3 this indentation matches no enclosing block"},
      {"x 1\n# \xE9",
       "`t.vt` is not UTF-8 text, from line 2 on (if it is a program, save it as UTF-8)"},
  });
}

TEST(Parser, FollowsPythonsPrecedence) {
  expectExpressions({{"a - b - c * d % e", "(- (- a b) (% (* c d) e))"},
                     {"-a ** -b ** c", "(- (** a (- (** b c))))"},
                     {"-a @ b.T", "(@ (- a) (. b T))"},
                     {"not a < b and c or d", "(or (and (not (< a b)) c) d)"},
                     {"a < b == c", "(== (< a b) c)"},
                     {"a + 1 if b else c if d else e", "(if b (+ a 1) (if d c e))"}});
}

TEST(Parser, ReadsCallsListsAndSubscripts) {
  expectExpressions(
      {{"f(1,\n  in=2,\n)(3).model", "(. (call (call f 1 in=2) 3) model)"},
       {"[[], [1, 2,]]", "(list (list) (list 1 2))"},
       {"[f(i) for i in 0..n]", "(for i in 0..n (call f i))"},
       {"[a for a, b in xs if b]", "(for a b in xs a if b)"},
       {"[a for a in xs if b else ys]", "(for a in (if b xs ys) a)"},
       {"x[..., none]", "(index x ... none)"},
       {"x[:, 1:-1, ::2, i]", "(index x (slice _ _ _) (slice 1 (- 1) _) (slice _ _ 2) i)"}});
}

TEST(Parser, TellsDeclarationsFromCalls) {
  expectParsed({{"x (a + b)", "declare x (+ a b)"},
                {"x -1", "declare x (- 1)"},
                {"x [1]", "declare x (list 1)"},
                {"x(a + b) * 2", "declare x (* (+ a b) 2)"},
                {"f(x)", "call (call f x)"},
                {"a.f(x)", "call (call (. a f) x)"},
                {"y f (x)", "declare y (call f x)"},
                {"q, k = xs", "assign q k xs"}});
}

TEST(Parser, ReservesNoNewWord) {
  expectParsed({{"not 1\nprint not", "declare not 1\nprint not"},
                {"and or", "declare and or"},
                {"import 3\nimport \"a.vt\"", "declare import 3\nimport \"a.vt\""},
                {"generate m", "declare generate m"},
                {"generate m\n  length 2", "generate m\n  .length 2"},
                {"fn f(in)\n  return in", "fn f in\n  return in"},
                {"model m\n  on = 1\n  x = on", "model m\n  assign on 1\n  assign x on"}});
}

TEST(Parser, SeparatesPropertyValuesByBlanks) {
  expectParsed({{"infer m\n  input a -1 7 - 2", "infer m\n  .input a (- 1) 7 (- 2)"},
                {"model m\n  layers w (2 * w) f(w) d.n [1]",
                 "model m\n  .layers w (* 2 w) (call f w) (. d n) (list 1)"},
                {"model m\n  memory 2GiB", "model m\n  .memory \"2GiB\""},
                {"precision fp16", "setting precision fp16"}});
}

TEST(Parser, ReadsEveryStatement) {
  expectParsed({
      {"if a\n  f()\nelif b\n  g()\nelse\n  h()",
       "if a\n  call (call f)\nelif b\n  call (call g)\nelse\n  call (call h)"},
      {"loop 2\n  for i in n\n    return", "loop 2\n  for i in n\n    return"},
      {"model m(a, b=2)\n  w = a\n  seed 1\n  fn forward(x)\n    return x",
       "model m a b=2\n  .seed 1\n  assign w a\n  fn forward x\n    return x"},
      {"dataset d\ntrain m on d", "dataset d\ntrain m d"},
      {"save f(m) as \"a\"\nload m as \"a\"", "save (call f m) \"a\"\nload m \"a\""},
      {"infer m on \"a\" as \"b\"", "infer m \"a\" \"b\""},
      {"struct p\n  x int\n  y float", "struct p (x int) (y float)"},
  });
}

TEST(Parser, ExplainsHabitsFromOtherLanguages) {
  expectParsed({
      {"if a:\n  b 1", "1:5 a header takes no colon (remove it)"},
      {"x += 1", "1:3 there is no `+=` (write `x = x + ...`)"},
      {"def f(x)\n  return x", "1:1 `def` does not open a block (a function starts with `fn`)"},
      {"modle m\n  layers 1 2", "1:1 `modle` does not open a block (did you mean `model`?)"},
      {"xs[0] = 1",
       "1:1 only a name can be assigned to (lists and tensors do not change: build a new one)"},
      {"loop = 1", "1:1 `loop` is a reserved word (give the variable another name)"},
      {"dataset d\n  batch = 4",
       "2:9 a property takes no `=` (write `batch`, a space and the value)"},
      {"model m\n  layers 1, 2",
       "2:11 unexpected `,` (a property's values are separated by spaces)"},
      {"model m\n  layers w-1 2",
       "2:11 an expression in a property needs parentheses (write it as in `(2 * width)`)"},
      {"model m\n  layers 0x10 2", "2:10 `0x10` is not a value"},
      {"fn f(*a, b)\n  return b",
       "1:8 expected `)`, found `,` (the parameter with `*` comes last)"},
      {"f(a=1, a=2)", "1:8 the argument `a` is given twice"},
      {"f(a=1, 2)", "1:8 a positional argument cannot follow a keyword argument"},
  });
}

TEST(Parser, GoesOnAfterAnError) {
  EXPECT_EQ(parsed("x 1 +\nif a b\n  skipped +\nelse\n  skipped +\nfn f()\n  print\n  ok 1\n"
                   "    y 2\nmodel m\n"),
            "1:6 expected a value, found the end of the line\n"
            "2:6 expected the end of the line, found `b`\n"
            "7:8 expected a value, found the end of the line\n"
            "8:3 `ok` does not open a block\n"
            "10:8 expected an indented block below this line\n");
}

TEST(Parser, ReadsValuesFromTheCommandLine) {
  Sources sources;
  Diagnostics diagnostics;
  EXPECT_EQ(dump(*parseExpression(sources.add("--set", " 2*64"), diagnostics)), "(* 2 64)");
  EXPECT_EQ(parsePropertyValues(sources.add("--set", "784 w -1"), diagnostics)->size(), 3U);
  EXPECT_FALSE(diagnostics.hasErrors());
  for (const char *bad : {"", "1 2", "1\n2", "(1"}) {
    const size_t before = diagnostics.errorCount();
    EXPECT_EQ(parseExpression(sources.add("--set", bad), diagnostics), nullptr) << bad;
    EXPECT_EQ(diagnostics.errorCount(), before + 1) << bad;
  }
}

} // namespace
} // namespace voltaic::lang
