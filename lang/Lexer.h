// From source text to tokens, with indentation turned into Indent and Dedent.
#pragma once

#include "lang/Diagnostics.h"

#include <variant>

namespace voltaic::lang {

enum class TokenKind {
  Name,
  Keyword,
  Symbol,
  Int,
  Float,
  String,
  Newline,
  Indent,
  Dedent,
  End,
  /// Stands where an error has been reported, so that the parser reports no second one.
  Invalid,
};

struct Token {
  TokenKind kind;
  Span span;
  /// The value of a literal.
  std::variant<std::monostate, int64_t, double, std::string> value = {};

  /// Whether this is the given keyword or symbol.
  bool is(std::string_view spelling) const {
    return (kind == TokenKind::Keyword || kind == TokenKind::Symbol) && span.text() == spelling;
  }
};

/// Even for a wrong text, the tokens end with End, every line that holds a token ends with
/// Newline, and brackets and indentation are balanced.
std::vector<Token> lex(const SourceFile &file, Diagnostics &diagnostics);

bool isKeyword(std::string_view word);

/// One line for each token: place, kind and text.
std::string dump(std::span<const Token> tokens);

} // namespace voltaic::lang
