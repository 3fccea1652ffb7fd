// The syntax tree of a `.vt` file. A tree is complete: a statement with a syntax error is left out.
#pragma once

#include "lang/Source.h"

#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace voltaic::lang {

/// No tree is deeper than this, so a recursive walk is safe.
constexpr int kMaxNesting = 256;

struct Identifier {
  std::string text;
  Span span;
};

// ---- Expressions ----

struct Expr;
/// An `ExprPtr` is never null, except where its comment says so.
using ExprPtr = std::unique_ptr<Expr>;

struct IntLiteral {
  int64_t value;
};
struct FloatLiteral {
  double value;
};
struct BoolLiteral {
  bool value;
};
struct StringLiteral {
  std::string value;
};
/// `none` is not reserved, so it is a name like `pi` and `training`.
struct Name {
  std::string text;
};

enum class UnaryOp { Negate, Not };
/// `-1` is Negate applied to a literal, in properties too.
struct Unary {
  UnaryOp op;
  ExprPtr operand;
};

enum class BinaryOp {
  Add,
  Subtract,
  Multiply,
  Divide,
  Modulo,
  Power,
  MatMul,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Equal,
  NotEqual,
  And,
  Or,
};
/// Comparisons associate to the left, as in Volta: they do not chain.
struct Binary {
  BinaryOp op;
  Span opSpan;
  ExprPtr left;
  ExprPtr right;
};

/// `whenTrue if condition else whenFalse`
struct Conditional {
  ExprPtr condition;
  ExprPtr whenTrue;
  ExprPtr whenFalse;
};

struct Argument {
  /// Its text is empty for a positional argument. Those come first, and keywords are distinct.
  Identifier keyword;
  ExprPtr value;
};
struct Call {
  ExprPtr callee;
  std::vector<Argument> arguments;
};

struct Member {
  ExprPtr object;
  Identifier name;
};

/// An index, held in `start`; a slice `start:stop:step` whose omitted parts are null; or `...`.
struct Subscript {
  enum class Kind { Index, Slice, Ellipsis };
  Kind kind = Kind::Index;
  ExprPtr start;
  ExprPtr stop;
  ExprPtr step;
};
struct Index {
  ExprPtr object;
  std::vector<Subscript> subscripts;
};

struct List {
  std::vector<ExprPtr> items;
};

/// `variables in source..end`. With a null `end`, `source` is a list, a tensor or a count from 0.
struct Iteration {
  /// If there are several variables, each item is unpacked into them.
  std::vector<Identifier> variables;
  ExprPtr source;
  ExprPtr end;
};
/// `[item for ... if condition]`
struct Comprehension {
  ExprPtr item;
  Iteration iteration;
  /// Null if every item is kept.
  ExprPtr condition;
};

struct Expr {
  using Node = std::variant<IntLiteral, FloatLiteral, BoolLiteral, StringLiteral, Name, Unary,
                            Binary, Conditional, Call, Member, Index, List, Comprehension>;
  Node node;
  /// The span includes any parentheses around the expression.
  Span span;
  /// The height of this subtree, which the parser limits to `kMaxNesting`.
  int height = 1;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&node);
  }
};

// ---- Statements ----

struct Stmt;
using Block = std::vector<Stmt>;

/// A `key value...` line, with at least one value. A bare Name may be a variable or a symbol such
/// as `relu`. The size in `memory 2GiB` is a StringLiteral.
struct Property {
  Identifier key;
  std::vector<ExprPtr> values;
  Span span;
};
using Properties = std::vector<Property>;

struct Parameter {
  Identifier name;
  /// Null if the argument is required.
  ExprPtr defaultValue;
  /// `*name`, which comes last and gathers the remaining arguments.
  bool isRest = false;
};

/// `name value`, a declaration without `=`. A loop or a sibling block may repeat it.
struct Declare {
  Identifier name;
  ExprPtr value;
};
/// `name = value`. Several targets unpack a list.
struct Assign {
  std::vector<Identifier> targets;
  ExprPtr value;
};
/// `f(x)` alone on a line. `call` holds a Call.
struct CallStmt {
  ExprPtr call;
};
struct Print {
  ExprPtr value;
};
struct Return {
  /// Null for a bare `return`.
  ExprPtr value;
};
struct Branch {
  ExprPtr condition;
  Block body;
};
struct If {
  /// The `if`, then each `elif`.
  std::vector<Branch> branches;
  Block otherwise;
};
struct Loop {
  ExprPtr count;
  Block body;
};
struct For {
  Iteration iteration;
  Block body;
};
struct Function {
  Identifier name;
  std::vector<Parameter> parameters;
  Block body;
};
/// The `key value...` lines are in `properties`; members, functions and the rest are in `body`.
struct Model {
  Identifier name;
  /// Whether the name is followed by parentheses, even empty ones.
  bool isTemplate = false;
  std::vector<Parameter> parameters;
  Properties properties;
  Block body;
};
struct Dataset {
  Identifier name;
  Properties properties;
};
struct Train {
  Identifier model;
  Identifier dataset;
  Properties properties;
};
/// `save value as path`, where `value` names a model or is a tensor expression.
struct Save {
  ExprPtr value;
  ExprPtr path;
};
struct Load {
  Identifier model;
  ExprPtr path;
};
/// `infer model on input as output`
struct InferFile {
  Identifier model;
  ExprPtr input;
  ExprPtr output;
};
/// `infer model` above one or more rows, each with the key `input`.
struct InferRows {
  Identifier model;
  Properties rows;
};
struct Generate {
  Identifier model;
  Properties properties;
};
struct Field {
  Identifier name;
  Identifier type;
};
struct Struct {
  Identifier name;
  std::vector<Field> fields;
};
struct Import {
  std::string path;
};
/// A free-standing `precision X` or `memory X`.
struct Setting {
  Property property;
};

struct Stmt {
  using Node = std::variant<Declare, Assign, CallStmt, Print, Return, If, Loop, For, Function,
                            Model, Dataset, Train, Save, Load, InferFile, InferRows, Generate,
                            Struct, Import, Setting>;
  Node node;
  /// The statement's first line, without any block below it.
  Span span;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&node);
  }
};

struct Program {
  const SourceFile *file = nullptr;
  Block statements;
};

/// For std::visit: `std::visit(Overloaded{[](const Name &) {...}, ...}, expr.node)`.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

std::string_view spelling(UnaryOp op);
std::string_view spelling(BinaryOp op);
/// A word for the kind of statement, such as `train` or `assign`.
std::string_view kindName(const Stmt &statement);
/// The expressions directly below an expression, in source order.
std::vector<const Expr *> operandsOf(const Expr &expr);
/// The blocks directly below a statement.
std::vector<const Block *> blocksOf(const Stmt &statement);

/// An S-expression, such as `(+ a (* b 2))`.
std::string dump(const Expr &expr);
/// One line for each statement and property, indented by depth.
std::string dump(const Program &program);

} // namespace voltaic::lang
