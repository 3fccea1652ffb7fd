// The lexer, the parser, the name checks and their messages. Imports are not followed.
#include "lang/Lexer.h"
#include "lang/NameCheck.h"
#include "lang/Parser.h"
#include "test/fuzz/Target.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

namespace voltaic::fuzz {
namespace {

using namespace lang;

void checkSpan(Span span) {
  require(!span || (span.begin <= span.end && span.end <= span.file->text().size()),
          "a span lies in its file");
}

void checkTokens(const std::vector<Token> &tokens) {
  int brackets = 0, blocks = 0;
  for (const Token &token : tokens) {
    checkSpan(token.span);
    if (token.kind == TokenKind::Symbol) {
      const char symbol = token.span.text().front();
      brackets += (symbol == '(' || symbol == '[') - (symbol == ')' || symbol == ']');
    }
    blocks += (token.kind == TokenKind::Indent) - (token.kind == TokenKind::Dedent);
    require(brackets >= 0 && blocks >= 0, "nothing closes before it opens");
  }
  require(brackets == 0 && blocks == 0, "all that opens closes");
  require(tokens.back().kind == TokenKind::End, "the last token is the end");
}

void checkMessages(const Diagnostics &diagnostics) {
  for (const Diagnostic &diagnostic : diagnostics.all()) {
    checkSpan(diagnostic.span);
    std::ranges::for_each(diagnostic.ranges, checkSpan);
    std::ranges::for_each(diagnostic.notes, checkSpan, &Note::span);
    const std::string text = render(diagnostic);
    require(std::ranges::none_of(text, [](unsigned char c) { return c < ' ' && c != '\n'; }),
            "this has no control character: " + text);
  }
}

/// What the examples do not use.
constexpr std::string_view kRareSyntax = R"(import "blocks.vt"
memory 2GiB // é
precision fp32
struct point
    x float
load net as "w\n"
infer net
    input 1 -2.5e1
loop 1_000
    if not a[:, ...] < b
        print "\t"
    elif true or false
        f(x)
)";

/// Short inputs run faster, and more of their mutations matter.
void addParagraphs(std::string_view text, std::set<std::string> &paragraphs) {
  for (size_t end = 0; (end = text.find("\n\n", end + 1)) != std::string_view::npos;) {
    if (text.substr(end + 2).starts_with(' '))
      continue;
    paragraphs.emplace(text.substr(0, end + 1));
    text.remove_prefix(std::exchange(end, 0) + 2);
  }
  paragraphs.emplace(text);
}

} // namespace

std::vector<std::string> seeds() {
  std::set<std::string> texts{std::string(kRareSyntax)};
  Sources sources;
  for (const auto &entry : std::filesystem::directory_iterator(EXAMPLES_FOLDER))
    if (entry.path().extension() == ".vt")
      addParagraphs(sources.load(entry.path()).text(), texts);
  return {texts.begin(), texts.end()};
}

bool accepts(std::string_view bytes) {
  const SourceFile file("fuzz.vt", bytes);
  Diagnostics diagnostics;
  checkTokens(lex(file, diagnostics));
  const Program program = parse(file, diagnostics);
  require(dump(program).empty() == program.statements.empty(), "every statement is printed");
  const bool parses = !diagnostics.hasErrors();
  if (parses)
    checkNames(program, {{"linear", "relu", "sum", "none"}}, diagnostics);
  checkMessages(diagnostics);

  // What follows `--set name=`.
  const SourceFile value("--set", file.line(1));
  Diagnostics ofExpression, ofValues;
  require(parseExpression(value, ofExpression) || ofExpression.hasErrors(), "a failure says why");
  require(parsePropertyValues(value, ofValues) || ofValues.hasErrors(), "a failure says why");
  checkMessages(ofExpression);
  checkMessages(ofValues);
  return parses;
}

} // namespace voltaic::fuzz
