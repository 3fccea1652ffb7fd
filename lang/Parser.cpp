#include "lang/Parser.h"

#include "lang/ExpressionParser.h"
#include "lang/PythonHints.h"

#include <fmt/format.h>

#include <array>

namespace voltaic::lang {
namespace {

/// Parses statements by recursive descent. After an error it skips that line and the block below.
class Parser : ExpressionParser {
public:
  Parser(const SourceFile &file, Diagnostics &diagnostics)
      : ExpressionParser(lex(file, diagnostics)), diagnostics_(diagnostics) {}

  Block program() {
    Block block;
    lines([&] { block.push_back(statement()); });
    return block;
  }

  /// Runs `read` on a file that must hold exactly one line.
  template <typename Read>
  bool onlyLine(Read read) {
    return recovering([&] {
      if (at(TokenKind::Indent))
        advance();
      read(static_cast<ExpressionParser &>(*this));
      endLine();
      if (!at(TokenKind::Dedent) && !at(TokenKind::End))
        failExpected("one line only");
    });
  }

private:
  // ---- Lines, blocks and recovery ----

  template <typename Read>
  bool recovering(Read read) {
    const size_t start = position_;
    try {
      read();
      return true;
    } catch (SyntaxError &error) {
      position_ = start;
      if (!skipLineAndBlock())
        diagnostics_.add(std::move(error.diagnostic));
      return false;
    }
  }

  /// Returns whether the lexer has already reported an error on the line.
  bool skipLineAndBlock() {
    bool reported = false;
    if (!at(TokenKind::Indent))
      while (!at(TokenKind::End) && advance().kind != TokenKind::Newline)
        reported |= previous().kind == TokenKind::Invalid;
    skipBlock();
    while (peek().is("elif") || peek().is("else")) {
      while (advance().kind != TokenKind::Newline)
        continue;
      skipBlock();
    }
    return reported;
  }

  void skipBlock() {
    for (int depth = 0; depth > 0 || at(TokenKind::Indent); advance())
      depth += at(TokenKind::Indent) - at(TokenKind::Dedent);
  }

  template <typename ReadLine>
  void lines(ReadLine readLine) {
    while (!at(TokenKind::Dedent) && !at(TokenKind::End)) {
      recovering([&] {
        if (at(TokenKind::Indent))
          fail(peek().span, "this line is indented, but the line above opens no block");
        readLine();
      });
    }
  }

  enum class Presence { Required, Optional };

  /// Ends a header line and reads the indented lines below it.
  template <typename ReadLine>
  void indented(Presence presence, ReadLine readLine) {
    if (peek().is(":") && at(TokenKind::Newline, 1))
      diagnostics_.error(advance().span, "a header takes no colon").help("remove it");
    endLine();
    if (!at(TokenKind::Indent)) {
      if (presence == Presence::Required)
        fail(previous().span, "expected an indented block below this line");
      return;
    }
    const Nested nested(*this);
    advance();
    lines(readLine);
    advance();
  }

  Block body() {
    Block block;
    indented(Presence::Required, [&] { block.push_back(statement()); });
    return block;
  }

  // ---- Properties ----

  Property property() {
    Identifier key = word("a property's name");
    if (peek().is("=") || peek().is(":"))
      fail(peek().span, fmt::format("a property takes no `{}`", peek().span.text()),
           fmt::format("write `{}`, a space and the value", key.text));
    if (at(TokenKind::Newline))
      fail(key.span, fmt::format("the property `{}` has no value", key.text));
    std::vector<ExprPtr> values = propertyValues(key.text);
    const Span span = key.span.to(previous().span);
    endLine();
    return {std::move(key), std::move(values), span};
  }

  Properties properties(Presence presence) {
    Properties properties;
    indented(presence, [&] { properties.push_back(property()); });
    return properties;
  }

  // ---- Statements ----

  Stmt statement() {
    size_t length = 1;
    while (!at(TokenKind::Newline, length) && !at(TokenKind::End, length))
      ++length;
    const Span firstLine = peek().span.to(peek(length - 1).span);
    return {at(TokenKind::Name) ? namedStatement() : keywordStatement(), firstLine};
  }

  Stmt::Node keywordStatement() {
    if (at(TokenKind::Keyword) && peek(1).is("="))
      fail(peek().span, fmt::format("`{}` is a reserved word", peek().span.text()),
           "give the variable another name");
    if (peek().is("precision") || peek().is("memory"))
      return Setting{property()};
    if (accept("print"))
      return Print{lastExpression()};
    if (accept("return"))
      return returnStatement();
    if (accept("if"))
      return ifStatement();
    if (accept("loop"))
      return Loop{expression(), body()};
    if (accept("for"))
      return For{iteration(), body()};
    if (accept("fn"))
      return Function{name("the function's name"), parameters(), body()};
    if (accept("model"))
      return model();
    if (accept("dataset"))
      return Dataset{name("the dataset's name"), properties(Presence::Optional)};
    if (accept("train"))
      return train();
    if (accept("save"))
      return Save{expression(), destination()};
    if (accept("load"))
      return Load{name("a model's name"), destination()};
    if (accept("infer"))
      return infer();
    if (accept("struct"))
      return structure();
    if (peek().is("elif") || peek().is("else"))
      fail(peek().span, fmt::format("this `{}` follows no `if`", peek().span.text()));
    failExpected("a statement");
  }

  Stmt::Node namedStatement() {
    if (peek(1).is("=") || peek(1).is(","))
      return assignment(name("a name"));
    if (atName("import") && at(TokenKind::String, 1) && at(TokenKind::Newline, 2)) {
      advance();
      Import import{std::get<std::string>(advance().value)};
      endLine();
      return import;
    }
    if (atGenerate()) {
      advance();
      return Generate{name("a model's name"), properties(Presence::Optional)};
    }
    if (atPostfixLine())
      if (ExprPtr call = callLine())
        return CallStmt{std::move(call)};
    return declaration();
  }

  /// `generate x` could also declare a variable, as the word is not reserved.
  bool atGenerate() const {
    return atName("generate") && at(TokenKind::Name, 1) && at(TokenKind::Newline, 2) &&
           (at(TokenKind::Indent, 3) || models_.contains(std::string(peek(1).span.text())));
  }

  /// `f(x)` is a call, but `f (x)` declares `f`.
  bool atPostfixLine() const {
    return peek(1).is(".") || ((peek(1).is("(") || peek(1).is("[")) && touchesPrevious(1));
  }

  /// Gives null, and consumes nothing, if the line is a declaration such as `y(a + b) * 2`.
  ExprPtr callLine() {
    const size_t start = position_;
    const bool mayDeclare = peek(1).is("(");
    ExprPtr value = expression();
    if (peek().is("="))
      fail(value->span, "only a name can be assigned to",
           value->span.text().starts_with("self.")
               ? pythonHintFor("self")
               : "lists and tensors do not change: build a new one");
    if (value->as<Call>()) {
      endLine();
      return value;
    }
    if (!mayDeclare)
      fail(value->span, "this value is not used", "assign it to a name, or `print` it");
    position_ = start;
    return nullptr;
  }

  Declare declaration() {
    Identifier variable = name("a name");
    if (at(TokenKind::Symbol) && peek(1).is("=") && touchesPrevious(1))
      fail(peek().span.to(peek(1).span), fmt::format("there is no `{}=`", peek().span.text()),
           fmt::format("write `{0} = {0} {1} ...`", variable.text, peek().span.text()));
    try {
      ExprPtr value = lastExpression();
      if (at(TokenKind::Indent))
        fail(variable.span, fmt::format("`{}` does not open a block", variable.text));
      return {std::move(variable), std::move(value)};
    } catch (SyntaxError &error) {
      suggestKeyword(variable.text, error.diagnostic);
      throw;
    }
  }

  /// A misspelt keyword reads as the start of a declaration.
  static void suggestKeyword(const std::string &word, Diagnostic &error) {
    static const std::array<std::string, 15> kOpeners{
        "model", "dataset", "train", "save", "load", "infer",  "print",   "return",
        "elif",  "else",    "loop",  "for",  "fn",   "struct", "generate"};
    if (!pythonHintFor(word).empty())
      error.help(pythonHintFor(word));
    else if (word == "while" || word == "break" || word == "continue")
      error.help(fmt::format("there is no `{}`: the loops are `loop` and `for`", word));
    else if (error.hint.empty())
      error.suggest(word, kOpeners);
  }

  Assign assignment(Identifier first) {
    std::vector<Identifier> targets{std::move(first)};
    while (accept(","))
      targets.push_back(name("a name"));
    expect("=");
    return {std::move(targets), lastExpression()};
  }

  ExprPtr lastExpression() {
    ExprPtr value = expression();
    endLine();
    return value;
  }

  ExprPtr destination() {
    expect("as");
    return lastExpression();
  }

  Return returnStatement() {
    ExprPtr value = at(TokenKind::Newline) ? nullptr : expression();
    if (peek().is(","))
      failExpected("the end of the line", "return several values as a list: `[a, b]`");
    endLine();
    return {std::move(value)};
  }

  If ifStatement() {
    If statement;
    do
      statement.branches.push_back({expression(), body()});
    while (accept("elif"));
    if (accept("else")) {
      if (peek().is("if"))
        fail(previous().span.to(peek().span), "`else if` is written `elif`");
      statement.otherwise = body();
    }
    return statement;
  }

  std::vector<Parameter> parameters() {
    std::vector<Parameter> parameters;
    expect("(");
    while (!accept(")")) {
      if (accept("*")) {
        parameters.push_back({localName("a parameter's name"), nullptr, /*isRest=*/true});
        if (!accept(")"))
          failExpected("`)`", "the parameter with `*` comes last");
        break;
      }
      Parameter parameter{localName("a parameter's name"), accept("=") ? expression() : nullptr};
      if (!parameter.defaultValue && !parameters.empty() && parameters.back().defaultValue)
        fail(parameter.name.span,
             fmt::format("`{}` needs a default, as the parameter before it has one",
                         parameter.name.text));
      parameters.push_back(std::move(parameter));
      if (!accept(",") && !peek().is(")"))
        failExpected("`,` or `)`");
    }
    return parameters;
  }

  Model model() {
    Model model;
    model.name = name("the model's name");
    models_.insert(model.name.text);
    model.isTemplate = peek().is("(");
    if (model.isTemplate)
      model.parameters = parameters();
    indented(Presence::Required, [&] { modelLine(model); });
    return model;
  }

  void modelLine(Model &model) {
    const bool assigns = peek(1).is("=") || peek(1).is(",");
    const bool isKey =
        (at(TokenKind::Name) && !atName("def")) || peek().is("precision") || peek().is("memory");
    if (assigns && at(TokenKind::Keyword)) {
      const Span start = peek().span;
      Assign member = assignment(localName("a member's name"));
      const Span span = start.to(member.value->span);
      model.body.push_back({std::move(member), span});
    } else if (isKey && !assigns && !atPostfixLine()) {
      model.properties.push_back(property());
    } else {
      model.body.push_back(statement());
    }
  }

  Train train() {
    Identifier model = name("a model's name");
    expect("on");
    return {std::move(model), name("a dataset's name"), properties(Presence::Optional)};
  }

  Stmt::Node infer() {
    Identifier model = name("a model's name");
    if (accept("on"))
      return InferFile{std::move(model), expression(), destination()};
    InferRows infer{std::move(model), {}};
    indented(Presence::Required, [&] {
      if (!atName("input"))
        failExpected("`input`");
      infer.rows.push_back(property());
    });
    return infer;
  }

  Struct structure() {
    Struct structure{name("the struct's name"), {}};
    indented(Presence::Required, [&] {
      Field field{word("a field's name"), name("the field's type")};
      endLine();
      structure.fields.push_back(std::move(field));
    });
    return structure;
  }

  Diagnostics &diagnostics_;
  std::set<std::string> models_;
};

} // namespace

Program parse(const SourceFile &file, Diagnostics &diagnostics) {
  return {&file, Parser(file, diagnostics).program()};
}

ExprPtr parseExpression(const SourceFile &file, Diagnostics &diagnostics) {
  ExprPtr value;
  auto read = [&](ExpressionParser &parser) { value = parser.expression(); };
  return Parser(file, diagnostics).onlyLine(read) ? std::move(value) : nullptr;
}

std::optional<std::vector<ExprPtr>> parsePropertyValues(const SourceFile &file,
                                                        Diagnostics &diagnostics) {
  std::vector<ExprPtr> values;
  auto read = [&](ExpressionParser &parser) { values = parser.propertyValues(""); };
  if (!Parser(file, diagnostics).onlyLine(read))
    return std::nullopt;
  return values;
}

} // namespace voltaic::lang
