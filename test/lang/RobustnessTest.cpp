#include "lang/NameCheck.h"
#include "lang/Parser.h"
#include "lang/StdLibrary.h"

#include <gmock/gmock.h>

#include <random>

namespace voltaic::lang {
namespace {

constexpr std::string_view kSample = R"(import "blocks.vt"
width 4 # é
struct point
    x float
model block(n, gain=1e-2)
    layers = [linear(n, n, bias=false) for i in 0..2]
    seed 3
    fn forward(x)
        a, b = split(x[:, 1:-1] ** 2,
                     axis=-1)
        if not a < b and true
            return a @ b.T if training else -a
        elif b
            loop 3
                f(x)
        else
            return
dataset d
    type xor
train block on d
    lr cosine(0.5) -1 (width % 2)
infer block
    input 1 -2
save block as "w\n"
)";

std::string repeated(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i)
    text += piece;
  return text;
}

std::string syntaxErrors(std::string_view text) {
  const SourceFile file("t.vt", text);
  Diagnostics diagnostics;
  parse(file, diagnostics);
  return render(diagnostics);
}

TEST(Robustness, TheStandardLibraryParses) {
  ASSERT_FALSE(stdLibrary().empty());
  for (const StdFile &file : stdLibrary())
    EXPECT_EQ(syntaxErrors(file.text), "") << file.name;
}

TEST(Robustness, EveryKindOfNestingHasALimit) {
  const std::pair<std::string_view, std::string_view> kWrappers[] = {
      {"(", ")"},   {"[", "]"}, {"f(", ")"},          {"-", ""},  {"not ", ""}, {"2 ** ", ""},
      {"1 + ", ""}, {"", ".a"}, {"1 if 1 else ", ""}, {"", "()"}, {"", "[0]"}};
  for (auto [before, after] : kWrappers) {
    auto nested = [&](int depth) {
      return "print " + repeated(before, depth) + "x" + repeated(after, depth);
    };
    EXPECT_EQ(syntaxErrors(nested(250)), "") << before << after;
    EXPECT_THAT(syntaxErrors(nested(20'000)), testing::HasSubstr("nested more than 256 deep"));
  }
  std::string blocks;
  for (int depth = 0; depth < 1000; ++depth)
    blocks += std::string(depth, ' ') + "loop 1\n";
  EXPECT_THAT(syntaxErrors(blocks), testing::HasSubstr("nested more than 256 deep"));
}

std::string mutate(std::string text, std::mt19937 &random) {
  for (size_t edits = 1 + random() % 4; edits > 0; --edits) {
    const size_t at = random() % (text.size() + 1);
    const size_t length = 1 + random() % 12;
    switch (random() % 4) {
    case 0:
      text.erase(at, length);
      break;
    case 1:
      text.insert(at, kSample.substr(random() % kSample.size(), length));
      break;
    case 2:
      text.insert(at, 1, static_cast<char>(random()));
      break;
    default:
      text.resize(at);
    }
  }
  return text;
}

TEST(Robustness, ADamagedProgramGivesATreeOrErrorsInsideTheFile) {
  ASSERT_EQ(syntaxErrors(kSample), "");
  std::mt19937 random(1);
  int rejected = 0;
  constexpr int kTrials = 5000;
  for (int trial = 0; trial < kTrials; ++trial) {
    const SourceFile file("t.vt", mutate(std::string(kSample), random));
    Diagnostics diagnostics;
    const Program program = parse(file, diagnostics);
    rejected += diagnostics.hasErrors();
    EXPECT_EQ(dump(program).empty(), program.statements.empty());
    checkNames(program, {}, diagnostics);
    for (const Diagnostic &diagnostic : diagnostics.all()) {
      ASSERT_LE(diagnostic.span.begin, diagnostic.span.end) << file.text();
      ASSERT_LE(diagnostic.span.end, file.text().size()) << file.text();
      ASSERT_THAT(render(diagnostic), testing::HasSubstr(diagnostic.message));
    }
  }
  EXPECT_GT(rejected, kTrials / 2);
  EXPECT_LT(rejected, kTrials);
}

} // namespace
} // namespace voltaic::lang
