// The half of the parser that reads tokens and expressions. Private to lang/.
#pragma once

#include "lang/Ast.h"
#include "lang/Lexer.h"

#include <set>

namespace voltaic::lang {

/// Thrown to abandon the current statement.
struct SyntaxError {
  Diagnostic diagnostic;
};

class ExpressionParser {
public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  /// With `mayFilter`, an `if` that has no `else` is left for the comprehension around it.
  ExprPtr expression(bool mayFilter = false);
  /// Reads the values of a property, up to the end of the line.
  std::vector<ExprPtr> propertyValues(std::string_view key);
  void endLine();

protected:
  /// Counts one level of nesting for as long as it lives.
  class Nested {
  public:
    explicit Nested(ExpressionParser &parser);
    Nested(const Nested &) = delete;
    ~Nested() { --parser_.depth_; }

  private:
    ExpressionParser &parser_;
  };

  const Token &peek(size_t ahead = 0) const;
  const Token &previous() const { return tokens_[position_ - 1]; }
  const Token &advance();
  bool at(TokenKind kind, size_t ahead = 0) const { return peek(ahead).kind == kind; }
  bool atWord(size_t ahead = 0) const;
  bool atName(std::string_view name) const;
  /// Whether no blank separates that token from the one before it.
  bool touchesPrevious(size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);

  [[noreturn]] static void fail(Span span, std::string message, std::string help = "");
  [[noreturn]] void failExpected(std::string_view what, std::string help = "") const;

  /// Reads a name that is not reserved.
  Identifier name(std::string_view what);
  /// Reads a name or a reserved word.
  Identifier word(std::string_view what);
  /// Reads a parameter or a member. A reserved word here may later be used as a name.
  Identifier localName(std::string_view what);
  Iteration iteration();

  std::vector<Token> tokens_;
  size_t position_ = 0;

private:
  enum class Spacing { Free, Touching };

  ExprPtr make(Span start, Expr::Node node) const;
  bool startsOperand(size_t ahead) const;
  ExprPtr binary(int minPrecedence);
  ExprPtr prefixed(int minPrecedence);
  ExprPtr postfixed(Spacing spacing);
  ExprPtr atom();
  ExprPtr list();
  std::vector<Argument> arguments();
  Subscript subscript();
  ExprPtr propertyValue(std::string_view key);

  int depth_ = 0;
  std::set<std::string_view> boundKeywords_;
};

} // namespace voltaic::lang
