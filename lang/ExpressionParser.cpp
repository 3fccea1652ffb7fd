#include "lang/ExpressionParser.h"

#include "lang/PythonHints.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace voltaic::lang {
namespace {

/// The operators bind as in Python. The loosest come first.
enum Precedence : int { kOr, kAnd, kNot, kCompare, kSum, kProduct, kNegate, kPower };

struct Infix {
  BinaryOp op;
  Precedence precedence;
};

constexpr std::array<Infix, 15> kInfixes{{
    {BinaryOp::Or, kOr},
    {BinaryOp::And, kAnd},
    {BinaryOp::Less, kCompare},
    {BinaryOp::LessEqual, kCompare},
    {BinaryOp::Greater, kCompare},
    {BinaryOp::GreaterEqual, kCompare},
    {BinaryOp::Equal, kCompare},
    {BinaryOp::NotEqual, kCompare},
    {BinaryOp::Add, kSum},
    {BinaryOp::Subtract, kSum},
    {BinaryOp::Multiply, kProduct},
    {BinaryOp::Divide, kProduct},
    {BinaryOp::Modulo, kProduct},
    {BinaryOp::MatMul, kProduct},
    {BinaryOp::Power, kPower},
}};

const Infix *infixFor(const Token &token) {
  for (const Infix &infix : kInfixes)
    if (token.span.text() == spelling(infix.op))
      return &infix;
  return nullptr;
}

std::string describe(const Token &token) {
  switch (token.kind) {
  case TokenKind::Newline:
    return "the end of the line";
  case TokenKind::Indent:
    return "an indented line";
  case TokenKind::Dedent:
    return "the end of the block";
  case TokenKind::End:
    return "the end of the file";
  case TokenKind::String:
    return "a string";
  case TokenKind::Keyword:
    return fmt::format("the reserved word `{}`", token.span.text());
  default:
    return fmt::format("`{}`", token.span.text());
  }
}

std::string tooDeep() { return fmt::format("this is nested more than {} deep", kMaxNesting); }

} // namespace

ExpressionParser::Nested::Nested(ExpressionParser &parser) : parser_(parser) {
  if (parser.depth_ == kMaxNesting)
    fail(parser.peek().span, tooDeep());
  ++parser.depth_;
}

const Token &ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token &ExpressionParser::advance() {
  const Token &token = peek();
  position_ += token.kind != TokenKind::End;
  return token;
}

bool ExpressionParser::atWord(size_t ahead) const {
  return at(TokenKind::Name, ahead) || at(TokenKind::Keyword, ahead);
}

bool ExpressionParser::atName(std::string_view name) const {
  return at(TokenKind::Name) && peek().span.text() == name;
}

bool ExpressionParser::touchesPrevious(size_t ahead) const {
  return tokens_[position_ + ahead - 1].span.end == peek(ahead).span.begin;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!peek().is(spelling))
    return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling))
    failExpected(fmt::format("`{}`", spelling));
}

void ExpressionParser::endLine() {
  if (!at(TokenKind::Newline))
    failExpected("the end of the line", peek().is("=") ? "equality is written `==`" : "");
  advance();
}

void ExpressionParser::fail(Span span, std::string message, std::string help) {
  throw SyntaxError{Diagnostic{Severity::Error, span, std::move(message)}.help(std::move(help))};
}

void ExpressionParser::failExpected(std::string_view what, std::string help) const {
  // `x is None` and `lambda x: x` go wrong at these words, or just after them.
  if (help.empty() && atName("is"))
    help = pythonHintFor("is");
  if (help.empty() && position_ > 0 && previous().span.text() == "lambda")
    help = pythonHintFor("lambda");
  fail(peek().span, fmt::format("expected {}, found {}", what, describe(peek())), std::move(help));
}

Identifier ExpressionParser::name(std::string_view what) {
  if (!at(TokenKind::Name))
    failExpected(what);
  return word(what);
}

Identifier ExpressionParser::word(std::string_view what) {
  if (!atWord())
    failExpected(what);
  const Span span = advance().span;
  return {std::string(span.text()), span};
}

Identifier ExpressionParser::localName(std::string_view what) {
  if (peek().is("true") || peek().is("false"))
    failExpected(what);
  if (at(TokenKind::Keyword))
    boundKeywords_.insert(peek().span.text());
  return word(what);
}

ExprPtr ExpressionParser::make(Span start, Expr::Node node) const {
  auto expr = std::make_unique<Expr>(Expr{std::move(node), start.to(previous().span)});
  for (const Expr *operand : operandsOf(*expr))
    expr->height = std::max(expr->height, operand->height + 1);
  // `a + b + c + ...` deepens the tree without deepening the parser's own stack.
  if (depth_ + expr->height > kMaxNesting + 1)
    fail(previous().span, tooDeep(), "name some of its parts as variables");
  return expr;
}

ExprPtr ExpressionParser::expression(bool mayFilter) {
  ExprPtr value = binary(kOr);
  const size_t afterValue = position_;
  if (!accept("if"))
    return value;
  ExprPtr condition = binary(kOr);
  if (mayFilter && peek().is("]")) {
    position_ = afterValue;
    return value;
  }
  expect("else");
  const Nested nested(*this);
  const Span start = value->span;
  return make(start, Conditional{std::move(condition), std::move(value), expression()});
}

ExprPtr ExpressionParser::binary(int minPrecedence) {
  const Nested nested(*this);
  ExprPtr left = prefixed(minPrecedence);
  while (const Infix *infix = infixFor(peek())) {
    if (infix->precedence < minPrecedence)
      break;
    const Span start = left->span;
    const Span opSpan = advance().span;
    // `**` groups to the right and takes a signed exponent.
    ExprPtr right = binary(infix->precedence == kPower ? kNegate : infix->precedence + 1);
    left = make(start, Binary{infix->op, opSpan, std::move(left), std::move(right)});
  }
  return left;
}

bool ExpressionParser::startsOperand(size_t ahead) const {
  const Token &token = peek(ahead);
  return token.kind == TokenKind::Name || token.kind == TokenKind::Int ||
         token.kind == TokenKind::Float || token.kind == TokenKind::String || token.is("true") ||
         token.is("false") || token.is("(") || token.is("[") || token.is("-") ||
         boundKeywords_.contains(token.span.text());
}

ExprPtr ExpressionParser::prefixed(int minPrecedence) {
  const Span start = peek().span;
  if (accept("-"))
    return make(start, Unary{UnaryOp::Negate, binary(kNegate)});
  // `not` is not reserved: with no operand after it, it is a name.
  if (minPrecedence <= kNot && atName("not") && startsOperand(1)) {
    advance();
    return make(start, Unary{UnaryOp::Not, binary(kNot)});
  }
  return postfixed(Spacing::Free);
}

ExprPtr ExpressionParser::postfixed(Spacing spacing) {
  ExprPtr value = atom();
  const Span start = value->span;
  while (spacing == Spacing::Free || touchesPrevious()) {
    if (accept("(")) {
      value = make(start, Call{std::move(value), arguments()});
    } else if (accept(".")) {
      value = make(start, Member{std::move(value), word("a member's name")});
    } else if (accept("[")) {
      Index index{std::move(value), {}};
      do
        index.subscripts.push_back(subscript());
      while (accept(",") && !peek().is("]"));
      expect("]");
      value = make(start, std::move(index));
    } else {
      break;
    }
  }
  return value;
}

ExprPtr ExpressionParser::atom() {
  if (!startsOperand(0) || peek().is("-"))
    failExpected("a value");
  if (peek().is("["))
    return list();
  const Token &token = advance();
  if (token.is("(")) {
    ExprPtr inner = expression();
    if (peek().is(","))
      failExpected("`)`", "there are no tuples: a list goes in square brackets");
    expect(")");
    inner->span = token.span.to(previous().span);
    return inner;
  }
  if (token.is("true") || token.is("false"))
    return make(token.span, BoolLiteral{token.is("true")});
  switch (token.kind) {
  case TokenKind::Int:
    return make(token.span, IntLiteral{std::get<int64_t>(token.value)});
  case TokenKind::Float:
    return make(token.span, FloatLiteral{std::get<double>(token.value)});
  case TokenKind::String:
    return make(token.span, StringLiteral{std::get<std::string>(token.value)});
  default:
    return make(token.span, Name{std::string(token.span.text())});
  }
}

ExprPtr ExpressionParser::list() {
  const Span start = advance().span;
  List list;
  while (!accept("]")) {
    ExprPtr item = expression();
    if (list.items.empty() && accept("for")) {
      Comprehension comprehension{std::move(item), iteration(),
                                  accept("if") ? binary(kOr) : nullptr};
      expect("]");
      return make(start, std::move(comprehension));
    }
    list.items.push_back(std::move(item));
    if (!accept(",") && !peek().is("]"))
      failExpected("`,` or `]`");
  }
  return make(start, std::move(list));
}

Iteration ExpressionParser::iteration() {
  std::vector<Identifier> variables;
  do
    variables.push_back(name("the loop's variable"));
  while (accept(","));
  expect("in");
  ExprPtr source = expression(/*mayFilter=*/true);
  return {std::move(variables), std::move(source),
          accept("..") ? expression(/*mayFilter=*/true) : nullptr};
}

std::vector<Argument> ExpressionParser::arguments() {
  std::vector<Argument> arguments;
  std::set<std::string> keywords;
  while (!accept(")")) {
    Identifier keyword;
    if (atWord() && peek(1).is("=")) {
      keyword = word("a keyword");
      advance();
      if (!keywords.insert(keyword.text).second)
        fail(keyword.span, fmt::format("the argument `{}` is given twice", keyword.text));
    } else if (!keywords.empty()) {
      fail(peek().span, "a positional argument cannot follow a keyword argument");
    }
    arguments.push_back({std::move(keyword), expression()});
    if (!accept(",") && !peek().is(")"))
      failExpected("`,` or `)`");
  }
  return arguments;
}

Subscript ExpressionParser::subscript() {
  auto optionalBound = [&] {
    return peek().is(":") || peek().is(",") || peek().is("]") ? nullptr : expression();
  };
  Subscript subscript;
  if (accept("..")) {
    expect(".");
    subscript.kind = Subscript::Kind::Ellipsis;
  } else if (!peek().is(":")) {
    subscript.start = expression();
  }
  if (subscript.kind == Subscript::Kind::Index && accept(":")) {
    subscript.kind = Subscript::Kind::Slice;
    subscript.stop = optionalBound();
    if (accept(":"))
      subscript.step = optionalBound();
  }
  return subscript;
}

// Blanks separate the values, so `a -1 (b)` is three of them and only `f(b)` is a call.
ExprPtr ExpressionParser::propertyValue(std::string_view key) {
  const Span start = peek().span;
  if (accept("-"))
    return make(start, Unary{UnaryOp::Negate, postfixed(Spacing::Touching)});
  const bool atNumber = at(TokenKind::Int) || at(TokenKind::Float);
  if (key == "memory" && atNumber && at(TokenKind::Name, 1)) {
    advance();
    return make(start, StringLiteral{fmt::format("{}{}", start.text(), advance().span.text())});
  }
  return postfixed(Spacing::Touching);
}

std::vector<ExprPtr> ExpressionParser::propertyValues(std::string_view key) {
  std::vector<ExprPtr> values;
  values.push_back(propertyValue(key));
  while (!at(TokenKind::Newline)) {
    if (peek().is(","))
      fail(peek().span, "unexpected `,`", "a property's values are separated by spaces");
    const bool isSign = peek().is("-") && !touchesPrevious() &&
                        (touchesPrevious(1) || at(TokenKind::Int, 1) || at(TokenKind::Float, 1));
    if (at(TokenKind::Symbol) && infixFor(peek()) && !isSign)
      fail(peek().span, "an expression in a property needs parentheses",
           "write it as in `(2 * width)`");
    if (touchesPrevious() && startsOperand(0))
      fail(values.back()->span.to(peek().span),
           fmt::format("`{}` is not a value", values.back()->span.to(peek().span).text()));
    values.push_back(propertyValue(key));
  }
  return values;
}

} // namespace voltaic::lang
