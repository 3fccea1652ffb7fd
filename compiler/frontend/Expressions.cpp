#include "compiler/frontend/Checks.h"
#include "compiler/frontend/Indexing.h"
#include "compiler/frontend/Interpreter.h"
#include "compiler/frontend/Operators.h"
#include "lang/PythonHints.h"

#include <cmath>

namespace voltaic::frontend {
namespace {

Value tensorMember(Tape &tape, mlir::Value tensor, const std::string &name) {
  if (name == "shape")
    return makeIntegers(vt::shapeOf(tensor));
  if (name == "ndim")
    return {vt::rankOf(tensor)};
  if (name == "dtype")
    return makeText(std::string(nameOf(vt::dtypeOf(tensor))));
  if (name == "T")
    return {Tensor{transpose(tape, tensor, {})}};
  std::string advice(lang::pythonHintForMember(name));
  if (advice.empty())
    advice = "it has `shape`, `ndim`, `dtype` and `T`; operations are functions, as in `sum(x)`";
  throw Error("a tensor has no member `{}`", name).help(advice);
}

} // namespace

Value Interpreter::evaluate(const lang::Expr &expr, const ScopePtr &scope) {
  descend();
  Value result = std::visit(
      lang::Overloaded{
          [&](const lang::IntLiteral &node) { return Value{node.value}; },
          [&](const lang::FloatLiteral &node) { return Value{node.value}; },
          [&](const lang::BoolLiteral &node) { return Value{node.value}; },
          [&](const lang::StringLiteral &node) {
            spendOnText(node.value);
            return makeText(node.value);
          },
          [&](const lang::Name &node) { return evaluateName(node.text, expr.span, scope, false); },
          [&](const lang::Unary &node) {
            Value operand = read(evaluate(*node.operand, scope));
            moveTo(expr.span);
            return applyUnary(tape_, node.op, operand);
          },
          [&](const lang::Binary &node) { return evaluateBinary(node, scope); },
          [&](const lang::Conditional &node) {
            return evaluate(evaluateCondition(*node.condition, scope) ? *node.whenTrue
                                                                      : *node.whenFalse,
                            scope);
          },
          [&](const lang::Call &node) { return evaluateCall(node, expr.span, scope); },
          [&](const lang::Member &node) { return evaluateMember(node, scope); },
          [&](const lang::Index &node) { return evaluateIndex(node, expr.span, scope); },
          [&](const lang::List &node) { return evaluateList(node, expr.span, scope); },
          [&](const lang::Comprehension &node) { return evaluateComprehension(node, scope); }},
      expr.node);
  --depth_;
  return result;
}

bool Interpreter::evaluateCondition(const lang::Expr &expr, const ScopePtr &scope) {
  Value condition = read(evaluate(expr, scope));
  moveTo(expr.span);
  if (condition.is<Tensor>())
    throw Error("a condition must be known at compile time, but is {}", describe(condition))
        .help("`where(condition, a, b)` chooses for each element");
  return toBool(condition, "a condition");
}

Value Interpreter::evaluateName(std::string_view name, lang::Span span, const ScopePtr &scope,
                                bool forCall) {
  if (const Value *value = lookup(name, scope, forCall))
    return read(*value);
  moveTo(span);
  if (name == "training") {
    if (!trace_ && llvm::none_of(frames_, [](const Frame &frame) { return frame.model; }))
      throw Error("`training` has a value only during a step, as in `forward`");
    return {trace_ && trace_->training};
  }
  std::vector<std::string> known;
  for (const Scope *inner = scope.get(); inner; inner = inner->parent.get())
    llvm::append_range(known, inner->publicNames());
  throw Error("`{}` has no value here", name)
      .help("a name can be used only after the line that defines it has run")
      .suggest(name, known);
}

void Interpreter::noteDecision(lang::BinaryOp op, double left, double right) {
  using enum lang::BinaryOp;
  const double margin = op == Modulo ? left : left - right;
  if ((op == Modulo || (op >= Less && op <= NotEqual)) && !std::isnan(margin))
    trace_->decisions.push_back({tape_.location(), margin});
}

Value Interpreter::evaluateBinary(const lang::Binary &node, const ScopePtr &scope) {
  Value left = read(evaluate(*node.left, scope));
  if (const auto *truth = left.as<bool>();
      truth && node.op == (*truth ? lang::BinaryOp::Or : lang::BinaryOp::And))
    return left;
  Value right = read(evaluate(*node.right, scope));
  moveTo(node.opSpan);
  if (trace_ && !inLibrary(node.opSpan) && left.isNumber() && right.isNumber())
    noteDecision(node.op, toNumber(left, ""), toNumber(right, ""));
  try {
    Value result = applyBinary(*this, node.op, left, right);
    checkWeightsAgree(*this, left, right);
    return result;
  } catch (Error &error) {
    if (!error.diagnostic.span) {
      error.diagnostic.span = node.opSpan;
      error.diagnostic.underline(node.left->span).underline(node.right->span);
    }
    throw;
  }
}

Value Interpreter::evaluateCallee(const lang::Expr &expr, const ScopePtr &scope) {
  const auto *name = expr.as<lang::Name>();
  return name ? evaluateName(name->text, expr.span, scope, /*forCall=*/true)
              : evaluate(expr, scope);
}

Arguments Interpreter::evaluateArguments(const lang::Call &call, const ScopePtr &scope) {
  Arguments arguments;
  for (const lang::Argument &argument : call.arguments) {
    Value value = evaluate(*argument.value, scope);
    if (argument.keyword.text.empty())
      arguments.positional.push_back(std::move(value));
    else
      arguments.keywords.emplace_back(argument.keyword.text, std::move(value));
  }
  return arguments;
}

Value Interpreter::evaluateCall(const lang::Call &node, lang::Span span, const ScopePtr &scope) {
  Value callee = evaluateCallee(*node.callee, scope);
  const auto *function = callee.as<FunctionPtr>();
  bool initializes = function && (*function)->initializes && !trace_;
  if (initializes)
    frames_.push_back({.inLibrary = inLibrary(span),
                       .key = {tape_.intPlaceholder(), tape_.intPlaceholder()},
                       .site = "initial",
                       .ownsKey = true});
  Arguments arguments = evaluateArguments(node, scope);
  if (initializes) {
    initializerKey_ = frames_.back().key;
    frames_.pop_back();
  }
  moveTo(span);
  return call(callee, arguments);
}

Value Interpreter::evaluateMember(const lang::Member &node, const ScopePtr &scope) {
  Value object = read(evaluate(*node.object, scope));
  const std::string &name = node.name.text;
  moveTo(node.name.span);
  if (const auto *tensor = object.as<Tensor>())
    return tensorMember(tape_, tensor->value, name);
  if (const auto *dataset = object.as<DatasetPtr>())
    return commands_.datasetMember(**dataset, node.name);
  const auto *instance = object.as<InstancePtr>();
  if (const Value *member = instance ? (*instance)->scope->member(name) : nullptr)
    return read(*member);
  throw Error("{} has no member `{}`", describe(object), name)
      .help(object.is<ListPtr>() ? "a list does not change: write `xs = xs + [x]` to extend it"
                                 : "")
      .suggest(name, instance ? (*instance)->scope->publicNames() : std::vector<std::string>());
}

Value Interpreter::evaluateIndex(const lang::Index &node, lang::Span span, const ScopePtr &scope) {
  Value object = read(evaluate(*node.object, scope));
  auto part = [&](const lang::ExprPtr &expr) {
    return expr ? read(evaluate(*expr, scope)) : Value{};
  };
  llvm::SmallVector<Subscript, 4> subscripts;
  for (const lang::Subscript &it : node.subscripts)
    subscripts.push_back({it.kind, part(it.start), part(it.stop), part(it.step)});
  moveTo(span);
  if (const auto *tensor = object.as<Tensor>()) {
    mlir::Value weights =
        tensor->weights ? indexTensor(*this, tensor->weights, subscripts) : nullptr;
    return {Tensor{indexTensor(*this, tensor->value, subscripts), weights}};
  }
  Value result = indexList(toList(object, "a value that is indexed"), subscripts);
  if (subscripts.front().kind == lang::Subscript::Kind::Slice)
    spend(std::ssize(toList(result, "")));
  return result;
}

Value Interpreter::evaluateList(const lang::List &node, lang::Span span, const ScopePtr &scope) {
  std::vector<Value> items;
  for (const lang::ExprPtr &item : node.items)
    items.push_back(evaluate(*item, scope));
  moveTo(span);
  return makeList(std::move(items));
}

Value Interpreter::evaluateComprehension(const lang::Comprehension &node, const ScopePtr &scope) {
  auto inner = std::make_shared<Scope>(scope);
  std::vector<Value> items;
  iterate(node.iteration, scope, *inner, [&] {
    if (!node.condition || evaluateCondition(*node.condition, inner))
      items.push_back(evaluate(*node.item, inner));
    return std::ssize(items) <= kMaxListItems;
  });
  return makeList(std::move(items));
}

} // namespace voltaic::frontend
