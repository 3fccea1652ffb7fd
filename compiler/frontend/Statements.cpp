// Control flow, assignments and definitions.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Indexing.h"

namespace voltaic::frontend {
namespace {

bool isPrimitive(const Value &value) {
  return value.isNumber() || value.is<bool>() || value.is<TextPtr>();
}

/// A variable that is declared without `=` keeps the type of its first value, as in Volta.
Value keepType(std::string_view name, const Value &old, const Value &value) {
  if (!isPrimitive(old) || !isPrimitive(value) || old.data.index() == value.data.index())
    return value;
  std::string what = fmt::format("a new value of the {} `{}`", typeName(old), name);
  if (old.is<double>())
    return {toNumber(value, what)};
  if (old.is<int64_t>())
    return {toInteger(value, what)};
  throw Error("`{}` is a {}, and cannot hold {}", name, typeName(old), describe(value));
}

void nameState(const Value &value, std::string_view name) {
  if (const auto *reference = value.as<StateRef>(); reference && reference->state->label.empty())
    reference->state->label = name;
}

bool mayReturn(const lang::Block &block) {
  return llvm::any_of(block, [](const lang::Stmt &statement) {
    return statement.as<lang::Return>() ||
           llvm::any_of(lang::blocksOf(statement),
                        [](const lang::Block *inner) { return mayReturn(*inner); });
  });
}

/// Splits a list, or a `weighted` tensor, into a value for each of `count` names.
std::vector<Value> unpack(const Value &value, size_t count) {
  if (count == 1)
    return {value};
  const auto *tensor = value.as<Tensor>();
  std::vector<Value> items =
      tensor && tensor->weights
          ? std::vector<Value>{{Tensor{tensor->value}}, {Tensor{tensor->weights}}}
          : toList(value, "a value that is unpacked");
  if (items.size() != count)
    throw Error("cannot unpack a list of {} into {} names", items.size(), count);
  return items;
}

} // namespace

Interpreter::Outcome Interpreter::execute(const lang::Block &block, const ScopePtr &scope) {
  for (const lang::Stmt &statement : block)
    if (Outcome outcome = execute(statement, scope))
      return outcome;
  return std::nullopt;
}

Interpreter::Outcome Interpreter::execute(const lang::Stmt &statement, const ScopePtr &scope) {
  moveTo(statement.span);
  descend();
  Outcome outcome;
  std::visit(lang::Overloaded{[&](const lang::Declare &node) { declare(node, scope); },
                              [&](const lang::Assign &node) { executeAssign(node, scope); },
                              [&](const lang::CallStmt &node) { evaluate(*node.call, scope); },
                              [&](const lang::Return &node) {
                                outcome = node.value ? evaluate(*node.value, scope) : Value{Unit{}};
                              },
                              [&](const lang::If &node) { outcome = executeIf(node, scope); },
                              [&](const lang::Loop &node) { outcome = executeLoop(node, scope); },
                              [&](const lang::For &node) {
                                iterate(node.iteration, scope, *scope, [&] {
                                  outcome = execute(node.body, scope);
                                  return !outcome;
                                });
                              },
                              [&](const lang::Function &node) { define(node, scope); },
                              [&](const lang::Struct &node) { define(node, scope); },
                              [&](const lang::Model &node) { declareModel(node, scope); },
                              [&](const auto &) {
                                if (!speculates_)
                                  commands_.perform(statement, scope);
                              }},
             statement.node);
  --depth_;
  return outcome;
}

Interpreter::Outcome Interpreter::executeIf(const lang::If &node, const ScopePtr &scope) {
  for (const lang::Branch &branch : node.branches)
    if (evaluateCondition(*branch.condition, scope))
      return execute(branch.body, scope);
  return execute(node.otherwise, scope);
}

Interpreter::Outcome Interpreter::executeLoop(const lang::Loop &node, const ScopePtr &scope) {
  Value bound = evaluate(*node.count, scope);
  moveTo(node.count->span);
  int64_t count = toInteger(bound, "the count of `loop`");
  if (count < 0)
    throw Error("the count of `loop` must be at least 0, but is {}", count);
  // Each iteration takes a step, so a loop that cannot finish is refused before it starts.
  if (count > kMaxSteps && !mayReturn(node.body))
    spend(count);
  for (int64_t i = 0; i < count; ++i)
    if (Outcome outcome = execute(node.body, scope))
      return outcome;
  return std::nullopt;
}

void Interpreter::iterate(const lang::Iteration &iteration, const ScopePtr &scope, Scope &target,
                          llvm::function_ref<bool()> body) {
  const Value source = evaluate(*iteration.source, scope);
  moveTo(iteration.source->span);
  const auto *tensor = iteration.end ? nullptr : source.as<Tensor>();
  const auto *list = iteration.end ? nullptr : source.as<ListPtr>();
  if (tensor && vt::rankOf(tensor->value) == 0)
    throw Error("the count of a loop must be known at compile time, but is {}", describe(source));
  int64_t begin = 0;
  int64_t end = tensor ? vt::shapeOf(tensor->value).front()
                : list ? std::ssize((*list)->items)
                       : toInteger(source, "a bound of `for`");
  if (iteration.end) {
    Value bound = evaluate(*iteration.end, scope);
    moveTo(iteration.end->span);
    begin = std::exchange(end, toInteger(bound, "a bound of `for`"));
  }
  for (int64_t i = begin; i < end; ++i) {
    const Value item = tensor ? wrap(indexTensor(*this, tensor->value, Subscript{.start = {i}}))
                       : list ? (*list)->items[i]
                              : Value{i};
    revision_ += &target == globals_.get();
    std::vector<Value> parts = unpack(read(item), iteration.variables.size());
    for (auto [variable, part] : llvm::zip_equal(iteration.variables, parts))
      target.bind(variable.text, Namespace::Variable, {read(part)});
    if (!body())
      return;
  }
}

void Interpreter::declare(const lang::Declare &node, const ScopePtr &scope) {
  Value value = evaluate(*node.value, scope);
  if (scope == globals_) {
    value = commands_.overrideVariable(node.name.text, value, /*isFirst=*/true);
    revision_ += scope->find(node.name.text, Namespace::Variable) != nullptr;
  }
  nameState(value, node.name.text);
  scope->bind(node.name.text, Namespace::Variable, {value, /*declared=*/true});
}

void Interpreter::executeAssign(const lang::Assign &node, const ScopePtr &scope) {
  Value value = evaluate(*node.value, scope);
  moveTo(node.value->span);
  std::vector<Value> items = unpack(value, node.targets.size());
  for (auto [target, item] : llvm::zip_equal(node.targets, items))
    assign(target, item, scope);
}

void Interpreter::assign(const lang::Identifier &target, Value value, const ScopePtr &scope) {
  const std::string &name = target.text;
  Scope *owner = scope.get();
  while (owner && !owner->find(name, Namespace::Variable))
    owner = owner->parent.get();
  Binding *existing = owner ? owner->find(name, Namespace::Variable) : nullptr;
  if (scope == globals_)
    value = commands_.overrideVariable(name, value, /*isFirst=*/owner != scope.get());

  nameState(value, name);
  if (existing && !value.is<StateRef>()) {
    if (const auto *reference = existing->value.as<StateRef>())
      return store(*reference->state, value);
    if (existing->declared) {
      ++revision_;
      existing->value = keepType(name, existing->value, value);
      return;
    }
  }
  revision_ += scope == globals_ && existing;
  scope->bind(name, Namespace::Variable, {std::move(value)});
}

void Interpreter::store(Persistent &state, const Value &value) {
  if (!trace_ && modelsInCall_ == 0)
    throw Error("a `state` can change only during a step or a model's call")
        .note(state.span, "the state is made here");
  if (llvm::any_of(frames_, [](const Frame &frame) { return frame.index != nullptr; }))
    throw Error("the state `{}` cannot change inside `scan` or `vmap`", state.label)
        .note(state.span, "the state is made here")
        .help("return the new value from the loop, and assign it afterwards");
  const DType type = vt::dtypeOf(state.stored);
  llvm::ArrayRef<int64_t> shape = vt::shapeOf(state.stored);
  mlir::Value stored = toTensor(tape_, value, "=");
  if (promote(vt::dtypeOf(stored), type) != type || !broadcastsTo(stored, shape))
    throw Error("the state `{}` is {}, and cannot hold {}", state.label, showType(state.stored),
                showType(stored))
        .note(state.span, "the state is made here");

  vt::GraphBuilder &b = tape_.builder();
  stored = b.broadcastTo(toTensor(tape_, {Tensor{stored}}, type, "="), shape);
  (trace_ ? *trace_ : outsideSteps_).assign(b, state, stored);
}

template <typename Definition>
void Interpreter::define(const Definition &definition, const ScopePtr &scope) {
  Function function{definition.name.text, {}, &definition, capture(scope)};
  if constexpr (std::is_same_v<Definition, lang::Struct>) {
    for (const lang::Field &field : definition.fields)
      function.parameters.push_back({field.name.text});
  } else {
    for (const lang::Parameter &parameter : definition.parameters) {
      function.parameters.push_back({parameter.name.text});
      if (parameter.isRest)
        function.parameters.back() = builtins::rest(parameter.name.text);
      else if (parameter.defaultValue)
        function.parameters.back().fallback = evaluate(*parameter.defaultValue, scope);
    }
  }
  bool isModel = std::is_same_v<Definition, lang::Model>;
  scope->bind(definition.name.text, isModel ? Namespace::Model : Namespace::Function,
              {{std::make_shared<const Function>(std::move(function))}});
}

void Interpreter::declareModel(const lang::Model &model, const ScopePtr &scope) {
  if (model.isTemplate)
    return define(model, scope);
  if (globals_->find(model.name.text, Namespace::Model))
    throw Error("the model `{}` is declared a second time", model.name.text)
        .help("to make several, give it parameters and call it");
  InstancePtr instance = makeModel(model, std::make_shared<Scope>(capture(scope)));
  globals_->bind(model.name.text, Namespace::Model, {{instance}});
}

void Interpreter::poison(const lang::Stmt &statement) {
  auto spoil = [&](const lang::Identifier &name, Namespace space) {
    globals_->bind(name.text, space, {{Poison{}}});
  };
  std::visit(
      lang::Overloaded{[&](const lang::Declare &node) { spoil(node.name, Namespace::Variable); },
                       [&](const lang::Assign &node) {
                         for (const lang::Identifier &target : node.targets)
                           spoil(target, Namespace::Variable);
                       },
                       [&](const lang::Function &node) { spoil(node.name, Namespace::Function); },
                       [&](const lang::Struct &node) { spoil(node.name, Namespace::Function); },
                       [&](const lang::Model &node) { spoil(node.name, Namespace::Model); },
                       [&](const lang::Dataset &node) { spoil(node.name, Namespace::Dataset); },
                       [&](const auto &) {
                         for (const lang::Block *block : lang::blocksOf(statement))
                           for (const lang::Stmt &inner : *block)
                             poison(inner);
                       }},
      statement.node);
}

} // namespace voltaic::frontend
