#include "lang/Lexer.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <set>

namespace voltaic::lang {
namespace {

using namespace std::string_view_literals;

constexpr std::array kKeywords{
    "model"sv,  "dataset"sv, "train"sv,     "save"sv,   "load"sv, "infer"sv, "print"sv, "fn"sv,
    "return"sv, "struct"sv,  "if"sv,        "elif"sv,   "else"sv, "loop"sv,  "for"sv,   "in"sv,
    "on"sv,     "as"sv,      "precision"sv, "memory"sv, "true"sv, "false"sv};
constexpr std::array kPairSymbols{"**"sv, "=="sv, "!="sv, "<="sv, ">="sv, ".."sv, "->"sv};
constexpr std::string_view kSingleSymbols = "+-*/%@=<>()[],.:";

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool startsName(char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string_view adviceOn(std::string_view character) {
  if (character == "'" || character == "“" || character == "”")
    return "a string goes in straight double quotes";
  if (character == "{" || character == "}")
    return "a block is marked by indentation alone";
  if (character == "^")
    return "a power is written `**`";
  if (character == "&" || character == "|" || character == "!")
    return "the logical operators are `and`, `or` and `not`";
  if (character == ";")
    return "each statement has a line of its own";
  if (character == "\u00A0")
    return "this is a no-break space: replace it with a plain one";
  return character.size() > 1 ? "only strings and comments may hold text that is not ASCII" : "";
}

/// Finds the tokens that have text, and a Newline at every line end.
class Scanner {
public:
  Scanner(const SourceFile &file, Diagnostics &diagnostics)
      : file_(file), text_(file.text()), diagnostics_(diagnostics) {}

  std::vector<Token> scan() {
    std::vector<Token> tokens;
    for (skipBlanks(); position_ < text_.size(); skipBlanks()) {
      start_ = position_;
      tokens.push_back(next());
      refuseDivision(tokens.back());
    }
    start_ = position_;
    tokens.push_back(token(TokenKind::Newline));
    return tokens;
  }

private:
  char peek(size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\n';
  }
  Span span() const { return {&file_, start_, position_}; }
  Token token(TokenKind kind) const { return {kind, span()}; }

  Token invalid(std::string message, std::string_view help = "") {
    diagnostics_.error(span(), std::move(message)).help(std::string(help));
    return token(TokenKind::Invalid);
  }

  void skipLine() {
    while (peek() != '\n')
      ++position_;
  }

  /// Whether a comment could continue the expression before it: operands alternate with operators,
  /// and each name is a function, a member, or one that the script has used.
  bool readsAsExpression(std::string_view comment) const {
    constexpr std::array kJoiningWords{"and"sv, "or"sv, "if"sv, "else"sv};
    bool wantsOperand = true;
    for (size_t start = 0, end = 0; start < comment.size(); start = end) {
      while (end < comment.size() && (startsName(comment[end]) || isDigit(comment[end])))
        ++end;
      if (end == start) {
        const char symbol = comment[end++];
        if (symbol == ' ' || symbol == '\t')
          continue;
        if (kSingleSymbols.find(symbol) == std::string_view::npos ||
            comment.substr(start).starts_with("->"))
          return false;
        wantsOperand = symbol != ')' && symbol != ']';
        continue;
      }
      const std::string_view word = comment.substr(start, end - start);
      const bool joins = std::ranges::count(kJoiningWords, word) != 0;
      const bool isKnown = joins || isDigit(word.front()) || names_.contains(word) ||
                           comment.substr(end).starts_with('(') ||
                           comment.substr(0, start).ends_with('.');
      if (!isKnown || joins == wantsOperand)
        return false;
      wantsOperand = joins;
    }
    return !wantsOperand;
  }

  /// `a // b` divides in Python, and here would quietly mean `a`.
  void refuseDivision(const Token &last) {
    if (last.kind == TokenKind::Name)
      names_.insert(last.span.text());
    const bool isOperand = last.kind == TokenKind::Name || last.kind == TokenKind::Int ||
                           last.kind == TokenKind::Float || last.is(")") || last.is("]");
    const size_t found = text_.find_first_not_of(" \t", position_);
    if (!isOperand || found == std::string_view::npos || !text_.substr(found).starts_with("//"))
      return;
    const auto slashes = static_cast<uint32_t>(found);
    std::string_view comment = text_.substr(slashes + 2);
    comment = comment.substr(0, comment.find_first_of("#\n"));
    if (readsAsExpression(comment.substr(0, comment.find("//"))))
      diagnostics_
          .error({&file_, slashes, slashes + 2}, "`//` starts a comment, and does not divide")
          .help("write `floor_divide(a, b)`, or start the comment with `#`");
  }

  void skipBlanks() {
    while (peek() == ' ' || peek() == '\t')
      ++position_;
    if (peek() == '#' || (peek() == '/' && peek(1) == '/'))
      skipLine();
  }

  Token next() {
    if (startsName(peek()))
      return word();
    if (isDigit(peek()))
      return number();
    if (peek() == '"')
      return string();
    if (peek() == '\n') {
      Token newline = token(TokenKind::Newline);
      ++position_;
      return newline;
    }
    return symbol();
  }

  Token word() {
    while (startsName(peek()) || isDigit(peek()))
      ++position_;
    return token(isKeyword(span().text()) ? TokenKind::Keyword : TokenKind::Name);
  }

  void skipDigits() {
    while (isDigit(peek()) || (peek() == '_' && isDigit(peek(1))))
      ++position_;
  }

  Token number() {
    skipDigits();
    const uint32_t wholeEnd = position_;
    if (peek() == '.' && peek(1) != '.') {
      ++position_;
      if (!isDigit(peek()))
        return invalid("a decimal point needs a digit after it",
                       fmt::format("write `{}0`", span().text()));
      skipDigits();
    }
    const size_t signLength = peek(1) == '-' || peek(1) == '+';
    if ((peek() == 'e' || peek() == 'E') && isDigit(peek(1 + signLength))) {
      position_ += 1 + signLength;
      skipDigits();
    }
    return position_ == wholeEnd ? literal<int64_t>(TokenKind::Int, "integer")
                                 : literal<double>(TokenKind::Float, "float");
  }

  template <typename Number>
  Token literal(TokenKind kind, std::string_view typeName) {
    std::string digits(span().text());
    std::erase(digits, '_');
    Number value{};
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc{})
      return invalid(fmt::format("this number is beyond the range of a 64-bit {}", typeName));
    return {kind, span(), value};
  }

  Token string() {
    std::string value;
    for (++position_; peek() != '"'; ++position_) {
      if (peek() == '\n')
        return invalid("this string has no closing quote");
      if (peek() != '\\' || position_ + 1 == text_.size()) {
        value += peek();
        continue;
      }
      const char escaped = text_[++position_];
      value += escaped == 'n' ? '\n' : escaped == 't' ? '\t' : escaped == 'r' ? '\r' : escaped;
    }
    ++position_;
    return {TokenKind::String, span(), std::move(value)};
  }

  Token symbol() {
    if (std::ranges::count(kPairSymbols, text_.substr(position_, 2))) {
      position_ += 2;
      return token(TokenKind::Symbol);
    }
    const char first = text_[position_++];
    const bool followsName = start_ > 0 && startsName(text_[start_ - 1]);
    if (first == '.' && isDigit(peek()) && !followsName) {
      skipDigits();
      return invalid("a decimal point needs a digit before it",
                     fmt::format("write `0{}`", span().text()));
    }
    if (kSingleSymbols.find(first) != std::string_view::npos)
      return token(TokenKind::Symbol);
    return unexpectedCharacter();
  }

  Token unexpectedCharacter() {
    while (!startsCharacter(peek()))
      ++position_;
    const std::string_view character = span().text();
    const auto byte = static_cast<unsigned char>(character[0]);
    Token result = invalid(byte < ' ' || byte == 0x7F
                               ? fmt::format("unexpected control character 0x{:02X}", byte)
                               : fmt::format("unexpected character `{}`", character),
                           adviceOn(character));
    // What follows is most likely more of the same mistake.
    skipLine();
    return result;
  }

  const SourceFile &file_;
  std::string_view text_;
  Diagnostics &diagnostics_;
  std::set<std::string_view> names_;
  uint32_t start_ = 0;
  uint32_t position_ = 0;
};

/// Makes every bracket without a partner Invalid, so that it cannot swallow the lines below it.
void matchBrackets(std::vector<Token> &tokens, Diagnostics &diagnostics) {
  std::vector<Token *> open;
  auto reject = [&](Token &bracket, std::string_view fault) {
    diagnostics.error(bracket.span, fmt::format("this `{}` {}", bracket.span.text(), fault));
    bracket.kind = TokenKind::Invalid;
  };
  for (Token &token : tokens) {
    if (token.is("(") || token.is("[")) {
      open.push_back(&token);
    } else if (token.is(")") || token.is("]")) {
      const std::string_view partner = token.is(")") ? "(" : "[";
      if (open.empty()) {
        reject(token, "closes nothing");
        continue;
      }
      if (!open.back()->is(partner)) {
        reject(token, fmt::format("cannot close `{}`", open.back()->span.text()));
        open.back()->kind = TokenKind::Invalid;
      }
      open.pop_back();
    } else if (token.kind == TokenKind::Invalid && (&token)[1].kind == TokenKind::Newline) {
      // The bad token may have hidden the closing brackets of its line.
      const size_t lineBegin = token.span.file->text().rfind('\n', token.span.begin) + 1;
      for (; !open.empty() && open.back()->span.begin >= lineBegin; open.pop_back())
        open.back()->kind = TokenKind::Invalid;
    }
  }
  for (Token *bracket : open)
    reject(*bracket, "is never closed");
}

/// Joins the lines inside brackets, drops empty ones, and marks changes of indentation.
class Indenter {
public:
  explicit Indenter(Diagnostics &diagnostics) : diagnostics_(diagnostics) {}

  std::vector<Token> apply(std::vector<Token> scanned) {
    const Span end = scanned.back().span;
    uint32_t lineBegin = 0;
    int brackets = 0;
    for (Token &token : scanned) {
      const bool atLineStart = tokens_.empty() || tokens_.back().kind == TokenKind::Newline;
      if (token.kind == TokenKind::Newline) {
        lineBegin = token.span.begin + 1;
        if (atLineStart || brackets > 0)
          continue;
      } else if (atLineStart) {
        indentTo({token.span.file, lineBegin, token.span.begin});
      }
      brackets += (token.is("(") || token.is("[")) - (token.is(")") || token.is("]"));
      tokens_.push_back(std::move(token));
    }
    indentTo(end);
    tokens_.push_back({TokenKind::End, end});
    return std::move(tokens_);
  }

private:
  void indentTo(Span indentation) {
    const std::string_view blanks = indentation.text();
    if (blanks == levels_.back() || (blanks == misaligned_ && !blanks.empty()))
      return;
    misaligned_ = {};
    const Span here{indentation.file, indentation.end, indentation.end};
    if (blanks.starts_with(levels_.back())) {
      levels_.push_back(blanks);
      tokens_.push_back({TokenKind::Indent, here});
    } else if (std::ranges::count(levels_, blanks)) {
      for (; levels_.back() != blanks; levels_.pop_back())
        tokens_.push_back({TokenKind::Dedent, here});
    } else {
      Diagnostic &error = diagnostics_.error(here, "this indentation matches no enclosing block");
      if (!levels_.back().starts_with(blanks))
        error.help("tabs and spaces are mixed differently here than in the lines above");
      misaligned_ = blanks;
    }
  }

  Diagnostics &diagnostics_;
  std::vector<Token> tokens_;
  std::vector<std::string_view> levels_{""};
  /// An indentation that matches no block. It is reported once, and then accepted.
  std::string_view misaligned_;
};

/// The offset of the first byte that cannot be part of UTF-8 text, or the size if there is none.
size_t textPrefixLength(std::string_view text) {
  const auto *bytes = reinterpret_cast<const utf8proc_uint8_t *>(text.data());
  utf8proc_ssize_t offset = 0;
  for (utf8proc_int32_t character = 0; offset < std::ssize(text);) {
    const auto length = utf8proc_iterate(bytes + offset, std::ssize(text) - offset, &character);
    if (length < 0 || character == 0)
      break;
    offset += length;
  }
  return offset;
}

} // namespace

std::vector<Token> lex(const SourceFile &file, Diagnostics &diagnostics) {
  if (size_t valid = textPrefixLength(file.text()); valid < file.text().size()) {
    diagnostics
        .error({}, fmt::format("`{}` is not UTF-8 text, from line {} on", file.name(),
                               file.locate(valid).line))
        .help("if it is a program, save it as UTF-8");
    return {{TokenKind::End, {&file}}};
  }
  std::vector<Token> tokens = Scanner(file, diagnostics).scan();
  matchBrackets(tokens, diagnostics);
  return Indenter(diagnostics).apply(std::move(tokens));
}

bool isKeyword(std::string_view word) { return std::ranges::count(kKeywords, word) > 0; }

std::string dump(std::span<const Token> tokens) {
  constexpr std::array kKindNames{"name",    "keyword", "symbol", "int", "float",  "string",
                                  "newline", "indent",  "dedent", "end", "invalid"};
  std::string text;
  for (const Token &token : tokens) {
    const LineColumn place = token.span.start();
    text += fmt::format("{}:{} {}{}{}\n", place.line, place.column,
                        kKindNames.at(static_cast<size_t>(token.kind)),
                        token.span.text().empty() ? "" : " ", token.span.text());
  }
  return text;
}

} // namespace voltaic::lang
