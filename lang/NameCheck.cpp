#include "lang/NameCheck.h"

#include "lang/PropertyNames.h"
#include "lang/PythonHints.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace voltaic::lang {
namespace {

enum class Kind { Variable, Function, Model, Dataset, Struct };

std::string_view noun(Kind kind) {
  constexpr std::string_view kNouns[] = {"variable", "function", "model", "dataset", "struct"};
  return kNouns[static_cast<size_t>(kind)];
}

using Key = std::pair<std::string, Kind>;

struct Binding {
  Span place;
  /// True for a plain variable until something reads it.
  bool unused = false;
  bool isParameter = false;
};

/// The names of a file, function, model or comprehension, wherever in it they are bound.
struct Scope {
  std::map<Key, Binding> bindings = {};
  bool isFunction = false;

  void bind(const Identifier &name, Kind kind, bool mustBeUsed = false) {
    bindings.try_emplace({name.text, kind}, Binding{name.span, mustBeUsed});
  }

  void collect(const Block &block) {
    for (const Stmt &statement : block) {
      std::visit(Overloaded{
                     [&](const Declare &node) { bind(node.name, Kind::Variable, true); },
                     [&](const Assign &node) {
                       for (const Identifier &target : node.targets)
                         bind(target, Kind::Variable, node.targets.size() == 1);
                     },
                     [&](const For &node) {
                       for (const Identifier &variable : node.iteration.variables)
                         bind(variable, Kind::Variable);
                     },
                     [&](const Function &node) { bind(node.name, Kind::Function); },
                     [&](const Model &node) { bind(node.name, Kind::Model); },
                     [&](const Dataset &node) { bind(node.name, Kind::Dataset); },
                     [&](const Struct &node) { bind(node.name, Kind::Struct); },
                     [](const auto &) {},
                 },
                 statement.node);
      if (!statement.as<Function>() && !statement.as<Model>())
        for (const Block *inner : blocksOf(statement))
          collect(*inner);
    }
  }
};

class Checker {
public:
  Checker(const NameCheckOptions &options, Diagnostics &diagnostics)
      : options_(options), diagnostics_(diagnostics),
        predeclared_(options.predeclared.begin(), options.predeclared.end()) {}

  void check(const Program &program) {
    topLevel_ = &program.statements;
    scope({}, {}, program.statements, Owner::File);
  }

  void operator()(const Declare &node) {
    use(node.value);
    declare(node.name, Kind::Variable);
  }

  void operator()(const Assign &node) {
    use(node.value);
    requireDistinct(node.targets, "name", [](const Identifier &name) { return name; });
  }

  void operator()(const CallStmt &node) {
    const Call &call = *node.call->as<Call>();
    const auto *callee = call.callee->as<Name>();
    if (!callee || call.arguments.size() != 1 || markUsed(callee->text)) {
      use(node.call);
      return;
    }
    Diagnostic &error = unknown("function", {callee->text, call.callee->span}, visibleNames());
    if (error.hint.empty())
      error.help(fmt::format("to declare a variable, write `{} = ...`", callee->text));
    scopes_.back().bind({callee->text, call.callee->span}, Kind::Variable);
    use(call.arguments[0].value);
  }

  void operator()(const Print &node) { use(node.value); }

  void operator()(const Return &node) {
    if (!scopes_.back().isFunction)
      diagnostics_.error(statement_, "`return` is outside any function");
    use(node.value);
  }

  void operator()(const If &node) {
    for (const Branch &branch : node.branches) {
      if (const auto *literal = branch.condition->as<BoolLiteral>())
        diagnostics_.warning(branch.condition->span,
                             fmt::format("this condition is always {}", literal->value));
      use(branch.condition);
      block(branch.body);
    }
    block(node.otherwise);
  }

  void operator()(const Loop &node) {
    if (const auto *literal = node.count->as<IntLiteral>(); literal && literal->value == 0)
      diagnostics_.warning(node.count->span, "this loop never runs");
    use(node.count);
    block(node.body);
  }

  void operator()(const For &node) {
    use(node.iteration.source);
    use(node.iteration.end);
    block(node.body);
  }

  void operator()(const Function &node) {
    declare(node.name, Kind::Function);
    scope(node.parameters, {}, node.body, Owner::Function);
  }

  void operator()(const Model &node) {
    declare(node.name, Kind::Model);
    noteBlock("model", node.properties);
    scope(node.parameters, node.properties, node.body, Owner::Model);
  }

  void operator()(const Dataset &node) {
    declare(node.name, Kind::Dataset);
    noteBlock("dataset", node.properties);
    use(node.properties);
  }

  void operator()(const Train &node) {
    require(node.model, Kind::Model);
    require(node.dataset, Kind::Dataset);
    noteBlock("train", node.properties);
    use(node.properties);
  }

  void operator()(const Save &node) {
    use(node.value);
    use(node.path);
  }

  void operator()(const Load &node) {
    require(node.model, Kind::Model);
    use(node.path);
  }

  void operator()(const InferFile &node) {
    require(node.model, Kind::Model);
    use(node.input);
    use(node.output);
  }

  void operator()(const InferRows &node) {
    require(node.model, Kind::Model);
    for (const Property &row : node.rows)
      for (const ExprPtr &value : row.values)
        use(value);
  }

  void operator()(const Generate &node) {
    require(node.model, Kind::Model);
    use(node.properties);
  }

  void operator()(const Struct &node) {
    declare(node.name, Kind::Struct);
    requireDistinct(node.fields, "field", [](const Field &field) { return field.name; });
  }

  void operator()(const Import &) {
    if (blockDepth_ > 1)
      diagnostics_.error(statement_, "`import` cannot stand inside a block");
  }

  /// Volta accepts and ignores a word after a free-standing `memory`, so only a size is an error.
  void operator()(const Setting &node) {
    if (node.property.key.text == "memory" && !node.property.values.front()->as<Name>())
      diagnostics_.error(statement_, "a budget has no effect outside a block")
          .help("indent it under `model` or `train`");
    use(node.property);
  }

private:
  enum class Owner { File, Function, Model };

  // ---- Declarations ----

  void scope(const std::vector<Parameter> &parameters, const Properties &properties,
             const Block &body, Owner owner) {
    requireDistinct(parameters, "parameter", [](const Parameter &p) { return p.name; });
    Scope &scope = scopes_.emplace_back(Scope{.isFunction = owner == Owner::Function});
    auto outerDeclared = std::exchange(declared_, {});
    for (const Parameter &parameter : parameters) {
      use(parameter.defaultValue);
      scope.bindings[{parameter.name.text, Kind::Variable}] = {parameter.name.span, false, true};
      declared_.try_emplace({parameter.name.text, Kind::Variable}, parameter.name.span);
    }
    scope.collect(body);
    use(properties);
    block(body);
    declared_ = std::move(outerDeclared);
    const Scope finished = std::move(scope);
    scopes_.pop_back();
    if (owner == Owner::Function || (owner == Owner::File && !options_.isLibrary))
      warnUnused(finished);
  }

  /// A declaration conflicts with those of enclosing blocks, but not with a sibling block's.
  void block(const Block &statements) {
    const size_t outerCount = declarationOrder_.size();
    ++blockDepth_;
    for (const Stmt &statement : statements) {
      statement_ = statement.span;
      std::visit(*this, statement.node);
    }
    --blockDepth_;
    for (; declarationOrder_.size() > outerCount; declarationOrder_.pop_back())
      declared_.erase(declarationOrder_.back());
  }

  void declare(const Identifier &name, Kind kind) {
    auto [first, isNew] = declared_.try_emplace({name.text, kind}, name.span);
    if (isNew) {
      declarationOrder_.push_back(first->first);
      return;
    }
    Diagnostic &error =
        diagnostics_
            .error(name.span, fmt::format("the {} `{}` is declared twice", noun(kind), name.text))
            .note(first->second, "first declared here");
    if (kind == Kind::Variable)
      error.help(fmt::format("to change it, write `{} = ...`", name.text));
  }

  template <typename Item, typename NameOf>
  void requireDistinct(const std::vector<Item> &items, std::string_view what, NameOf nameOf) {
    std::map<std::string, Span> seen;
    for (const Item &item : items) {
      const Identifier name = nameOf(item);
      if (auto [first, isNew] = seen.try_emplace(name.text, name.span); !isNew && name.text != "_")
        diagnostics_.error(name.span, fmt::format("the {} `{}` is given twice", what, name.text))
            .note(first->second, "first given here");
    }
  }

  void noteBlock(std::string_view keyword, const Properties &properties) {
    blocks_.insert(keyword);
    for (const Property &property : properties) {
      givenProperties_.insert(property.key.text);
      if (property.key.text == "optimizer" && property.values.size() > 1)
        givenProperties_.insert("lr");
    }
  }

  /// Whether a top-level line such as `lr 0.1` or `lr = 0.1` looks like a misplaced property.
  bool readsAsSetting(const std::string &name) const {
    return std::ranges::any_of(*topLevel_, [&](const Stmt &statement) {
      if (const auto *declaration = statement.as<Declare>())
        return declaration->name.text == name;
      const auto *assignment = statement.as<Assign>();
      return assignment && assignment->targets.front().text == name &&
             operandsOf(*assignment->value).empty();
    });
  }

  /// An unused `lr 0.1` outside its block would leave the training at the default rate. Returns
  /// whether it has reported the variable as one.
  bool refuseStraySetting(const std::string &name, Span place) {
    const std::string property = propertyMeantBy(name);
    if (!blocks_.contains("train") || givenProperties_.contains(property))
      return false;
    for (const std::string_view block : {"train", "dataset", "model"}) {
      if (!blocks_.contains(block) || std::ranges::count(propertiesOf(block), property) == 0 ||
          !readsAsSetting(name))
        continue;
      diagnostics_
          .error(place, fmt::format("the variable `{}` is never used, and sets nothing", name))
          .help(fmt::format("write `{} VALUE` indented under `{}`, or remove this line", property,
                            block));
      return true;
    }
    return false;
  }

  void warnUnused(const Scope &finished) {
    std::map<uint32_t, std::pair<std::string, Span>> inSourceOrder;
    for (const auto &[key, binding] : finished.bindings)
      // An assignment to a name that an outer scope binds may be a write to that scope's.
      if (binding.unused && !key.first.starts_with('_') && key.first != "import" &&
          !isBound(key.first, Kind::Variable))
        inSourceOrder[binding.place.begin] = {key.first, binding.place};
    for (const auto &[offset, variable] : inSourceOrder) {
      const auto &[name, place] = variable;
      if (scopes_.empty() && refuseStraySetting(name, place))
        continue;
      Diagnostic &warning =
          diagnostics_.warning(place, fmt::format("the variable `{}` is never used", name));
      if (finished.bindings.contains({name, Kind::Function}) || isBound(name, Kind::Function))
        warning.help(fmt::format("to call the function, write `{}(...)` with no space", name));
    }
  }

  // ---- Uses ----

  bool isBound(const std::string &name, Kind kind) {
    return std::ranges::any_of(
        scopes_, [&](const Scope &scope) { return scope.bindings.contains({name, kind}); });
  }

  /// Returns whether the name is known. Only the evaluator can tell whether an assignment made a
  /// local or wrote to an outer variable, so a read counts for each of them.
  bool markUsed(const std::string &name) {
    bool known = predeclared_.contains(name);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      auto entry = scope->bindings.lower_bound({name, Kind::Variable});
      for (; entry != scope->bindings.end() && entry->first.first == name; ++entry) {
        known = true;
        entry->second.unused = false;
        if (entry->second.isParameter)
          return true;
      }
    }
    return known;
  }

  /// Lists the innermost names first, so that a tie between suggestions goes to the user's own.
  std::vector<std::string> visibleNames(std::optional<Kind> only = std::nullopt) const {
    // Each suggestion searches every name, which would be slow in a file with very many errors.
    constexpr size_t kErrorsWithSuggestions = 50;
    std::vector<std::string> names;
    if (diagnostics_.errorCount() > kErrorsWithSuggestions)
      return names;
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
      for (const auto &[key, binding] : scope->bindings)
        if (!only || key.second == *only)
          names.push_back(key.first);
    if (!only) {
      names.insert(names.end(), options_.predeclared.begin(), options_.predeclared.end());
      names.insert(names.end(), {"true", "false"});
    }
    return names;
  }

  Diagnostic &unknown(std::string_view what, const Identifier &name,
                      const std::vector<std::string> &candidates) {
    Diagnostic &error =
        diagnostics_.error(name.span, fmt::format("unknown {} `{}`", what, name.text));
    if (std::string advice = pythonHintFor(name.text); !advice.empty())
      return error.help(std::move(advice));
    // The variable that was meant should not be reported as unused too.
    if (auto meant = nearestName(name.text, candidates))
      markUsed(*meant);
    return error.suggest(name.text, candidates);
  }

  /// Requires a model or a dataset. A variable passes too, as it may hold a model.
  void require(const Identifier &name, Kind kind) {
    if (isBound(name.text, kind))
      return;
    if (isBound(name.text, Kind::Variable) || predeclared_.contains(name.text)) {
      markUsed(name.text);
      return;
    }
    for (Kind other : {Kind::Model, Kind::Dataset, Kind::Function, Kind::Struct}) {
      if (isBound(name.text, other)) {
        diagnostics_.error(
            name.span, fmt::format("`{}` is a {}, not a {}", name.text, noun(other), noun(kind)));
        return;
      }
    }
    unknown(noun(kind), name, visibleNames(kind));
  }

  void use(const ExprPtr &expr) {
    if (expr)
      use(*expr);
  }

  void use(const Expr &expr) {
    if (const auto *name = expr.as<Name>()) {
      if (!markUsed(name->text))
        unknown("name", {name->text, expr.span}, visibleNames());
    } else if (const auto *comprehension = expr.as<Comprehension>()) {
      use(comprehension->iteration.source);
      use(comprehension->iteration.end);
      Scope &inner = scopes_.emplace_back();
      for (const Identifier &variable : comprehension->iteration.variables)
        inner.bindings[{variable.text, Kind::Variable}] = {variable.span, false, true};
      use(comprehension->condition);
      use(comprehension->item);
      scopes_.pop_back();
    } else {
      for (const Expr *operand : operandsOf(expr))
        use(*operand);
    }
  }

  void use(const Property &property) {
    for (const ExprPtr &value : property.values) {
      if (const auto *variableOrSymbol = value->as<Name>())
        markUsed(variableOrSymbol->text);
      else
        use(value);
    }
  }

  void use(const Properties &properties) {
    requireDistinct(properties, "property", [](const Property &p) { return p.key; });
    for (const Property &property : properties)
      use(property);
  }

  const NameCheckOptions &options_;
  Diagnostics &diagnostics_;
  std::set<std::string> predeclared_;
  std::deque<Scope> scopes_;
  /// What the enclosing blocks of the innermost scope have declared so far.
  std::map<Key, Span> declared_;
  std::vector<Key> declarationOrder_;
  const Block *topLevel_ = nullptr;
  /// The keywords of the file's blocks, and the properties that any of them gives.
  std::set<std::string_view> blocks_;
  std::set<std::string> givenProperties_;
  Span statement_;
  int blockDepth_ = 0;
};

} // namespace

void checkNames(const Program &program, const NameCheckOptions &options, Diagnostics &diagnostics) {
  Checker(options, diagnostics).check(program);
}

std::vector<std::string> topLevelNames(const Program &program) {
  Scope scope;
  scope.collect(program.statements);
  std::vector<std::string> names;
  for (const auto &[key, binding] : scope.bindings)
    if (names.empty() || names.back() != key.first)
      names.push_back(key.first);
  return names;
}

} // namespace voltaic::lang
