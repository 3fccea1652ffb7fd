#include "compiler/frontend/Properties.h"

#include "lang/PropertyNames.h"

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>

namespace voltaic::frontend {
namespace {

std::string adviceOnProperty(const std::string &key, const BlockKind &kind) {
  const std::string meant = lang::propertyMeantBy(key);
  if (llvm::is_contained(kind.keys, meant))
    return fmt::format("did you mean `{}`?", meant);
  for (std::string_view block : {"train", "dataset", "model"})
    if (llvm::is_contained(lang::propertiesOf(block), meant))
      return fmt::format("`{}` is a property of `{}`", meant, block);
  if (const auto nearest = lang::nearestName(key, kind.keys))
    return fmt::format("did you mean `{}`?", *nearest);
  return fmt::format("the properties are {}{}", fmt::join(kind.keys, ", "),
                     kind.keyword == "model" ? fmt::format("; a member is written `{} = ...`", key)
                                             : "");
}

} // namespace

Properties::Properties(const BlockContext &context, const BlockKind &kind, std::string_view name,
                       llvm::ArrayRef<lang::Property> lines)
    : interpreter_(context.interpreter), scope_(context.scope), keyword_(kind.keyword) {
  Overrides &overrides = context.overrides;
  for (const lang::Property &property : lines) {
    const auto &[key, span] = property.key;
    if (llvm::is_contained(kind.keys, key)) {
      lines_[key] = {&property, false, std::string(keyword_)};
      continue;
    }
    interpreter_.diagnostics()
        .error(span, fmt::format("`{}` is no property of `{}`", key, keyword_))
        .help(adviceOnProperty(key, kind));
    failed_ = true;
  }
  for (const std::string &key : kind.keys) {
    std::vector<std::string> names{fmt::format("{}.{}", keyword_, key)};
    if (!name.empty())
      names.push_back(fmt::format("{}.{}", name, key));
    const bool isText = llvm::is_contained(kind.textKeys, key);
    if (const Overrides::Entry *given = overrides.take(names))
      lines_[key] = {&overrides.property(*given->value, key, isText), true, given->origin};
    if (!has(key))
      continue;
    Exprs values = line(key).property->values;
    for (const std::string &full : names)
      overrides.noteValue(full, std::string(values.front()->span.to(values.back()->span).text()));
  }
}

Maybe Properties::read(std::string_view key, size_t most,
                       llvm::function_ref<Value(Exprs)> convert) {
  if (!has(key))
    return std::nullopt;
  const auto &[property, isOverride, origin] = line(key);
  Exprs values = property->values;
  Choice choice{{}, "", origin, values.front()->span.to(values.back()->span), isOverride};
  bool succeeded = interpreter_.attempt([&] {
    interpreter_.moveTo(choice.span);
    if (values.size() > most)
      throw Error("`{}` takes {}, but got {}", key,
                  most == 1 ? "one value" : fmt::format("at most {} values", most), values.size())
          .help("an expression needs parentheses around it");
    choice.value = convert(values);
    bool wasCalled = values.front()->as<lang::Call>() && choice.value.isCallable();
    choice.text = wasCalled ? std::string(values.front()->span.text()) : show(choice.value);
  });
  failed_ |= !succeeded;
  return succeeded ? Maybe(choice) : std::nullopt;
}

Maybe Properties::readOne(std::string_view key, Convert convert) {
  return read(key, 1, [&](Exprs values) { return convert(*values.front()); });
}

Maybe Properties::integer(std::string_view key, int64_t least, int64_t most) {
  return readOne(
      key, [&](const lang::Expr &expr) { return Value{toIntegerIn(expr, key, least, most)}; });
}

Maybe Properties::number(std::string_view key, Range range) {
  return readOne(key, [&](const lang::Expr &expr) { return Value{toNumberIn(expr, key, range)}; });
}

Maybe Properties::flag(std::string_view key) {
  return readOne(key, [&](const lang::Expr &expr) {
    Value value = toValueOrWord(expr);
    if (const auto *word = value.as<TextPtr>(); word && (**word == "yes" || **word == "no"))
      return Value{**word == "yes"};
    return Value{toBool(value, fmt::format("`{}`", key))};
  });
}

Maybe Properties::symbol(std::string_view key, const std::vector<std::string> &choices) {
  return readOne(key, [&](const lang::Expr &expr) {
    Value value = toValueOrWord(expr);
    const std::string &word = toText(value, fmt::format("`{}`", key));
    if (!choices.empty() && !llvm::is_contained(choices, word))
      throw Error("`{}` is no choice for `{}`", word, key)
          .help(fmt::format("the choices are {}", fmt::join(choices, ", ")))
          .suggest(word, choices);
    return value;
  });
}

Maybe Properties::function(std::string_view key, bool neverCall) {
  return readOne(key, [&](const lang::Expr &expr) { return toFunction(expr, key, neverCall); });
}

Maybe Properties::sizes(std::string_view key) {
  return read(key, kMaxListItems, [&](Exprs values) {
    vt::Shape sizes;
    for (const lang::ExprPtr &expr : values) {
      for (int64_t size : toIntegers(evaluate(*expr), fmt::format("`{}`", key))) {
        if (size < 1 || size > kMaxElements)
          throw Error("each size in `{}` must be from 1 to {}, but one is {}", key, kMaxElements,
                      size);
        sizes.push_back(size);
      }
    }
    return makeIntegers(sizes);
  });
}

Maybe Properties::path(std::string_view key) {
  return readOne(key, [&](const lang::Expr &expr) {
    return makeText(toPath(toText(evaluate(expr), fmt::format("`{}`", key)), expr, key));
  });
}

std::string Properties::toPath(const std::string &written, const lang::Expr &expr,
                               std::string_view key) {
  // The path in an override is relative to the working directory alone.
  std::string resolved = resolveInput(written, isOverridden(key) ? lang::Span() : expr.span);
  writtenPaths[resolved] = written;
  return resolved;
}

Value Properties::gather(Exprs values, Convert convert) {
  if (const auto *list = values.front()->as<lang::List>(); list && values.size() == 1)
    values = list->items;
  std::vector<Value> items;
  for (const lang::ExprPtr &expr : values)
    llvm::append_range(items, itemsOf(convert(*expr)));
  return makeList(std::move(items));
}

Value Properties::evaluate(const lang::Expr &expr) {
  Value value = interpreter_.evaluate(expr, scope_);
  interpreter_.moveTo(expr.span);
  return value;
}

int64_t Properties::toIntegerIn(const lang::Expr &expr, std::string_view key, int64_t least,
                                int64_t most) {
  int64_t value = toInteger(evaluate(expr), fmt::format("`{}`", key));
  if (value < least)
    throw Error("`{}` must be at least {}, but is {}", key, least, value);
  if (value > most)
    throw Error("`{}` must be at most {}, but is {}", key, most, value);
  return value;
}

double Properties::toNumberIn(const lang::Expr &expr, std::string_view key, Range range) {
  double value = toNumber(evaluate(expr), fmt::format("`{}`", key));
  auto require = [&](bool holds, std::string_view wanted) {
    if (!holds)
      throw Error("`{}` must be {}, but is {}", key, wanted, value);
  };
  require(range != Range::Fraction || (value >= 0 && value < 1), "at least 0 and below 1");
  require(range != Range::Positive || value > 0, "above 0");
  require(value >= 0, "at least 0");
  auto rounded = static_cast<float>(value);
  require(value == 0 || std::isnormal(rounded), "within the range of f32");
  return value;
}

Value Properties::toValueOrWord(const lang::Expr &expr) {
  const auto *name = expr.as<lang::Name>();
  if (!name)
    return evaluate(expr);
  interpreter_.moveTo(expr.span);
  for (Scope *scope = scope_.get(); scope != interpreter_.library().get();
       scope = scope->parent.get())
    if (const Binding *variable = scope->find(name->text, Namespace::Variable))
      return frontend::read(variable->value);
  return makeText(name->text);
}

Value Properties::toFunction(const lang::Expr &expr, std::string_view key, bool neverCall) {
  if (const auto *call = expr.as<lang::Call>()) {
    Value callee = interpreter_.evaluateCallee(*call->callee, scope_);
    const auto *function = callee.as<FunctionPtr>();
    bool allKeywords =
        llvm::none_of(call->arguments, [](auto &it) { return it.keyword.text.empty(); });
    if (function && (neverCall || allKeywords)) {
      Arguments arguments = interpreter_.evaluateArguments(*call, scope_);
      interpreter_.moveTo(expr.span);
      FunctionPtr preset = presetArguments(*function, arguments);
      return neverCall || preset->requiredCount() > 0 ? Value{preset}
                                                      : interpreter_.call({preset}, {});
    }
  }
  Value value = toValueOrWord(expr);
  if (const auto *word = value.as<TextPtr>()) {
    std::string name = **word;
    const Value *found = interpreter_.lookup(name, scope_, /*forCall=*/true);
    if (!found || name.starts_with('_')) {
      std::vector<std::string> names = libraryWords(interpreter_, fmt::format("_{}_names", key));
      std::string help = names.empty() ? "name a function"
                                       : fmt::format("choose among {}, or name a function",
                                                     fmt::join(names, ", "));
      llvm::append_range(names, interpreter_.globals()->publicNames());
      throw Error("`{}` is no choice for `{}`", name, key).help(help).suggest(name, names);
    }
    value = frontend::read(*found);
  }
  if (!value.isCallable())
    throw Error("`{}` takes a function, but got {}", key, describe(value));
  return value;
}

void Properties::warn(std::string_view key, std::string message) {
  if (has(key))
    interpreter_.diagnostics().warning(span(key), std::move(message));
}

void Properties::fail(std::string_view key, Error error) {
  if (!has(key))
    return;
  interpreter_.diagnostics().add(std::move(error).at(span(key)).diagnostic);
  failed_ = true;
}

void Properties::finish() const {
  if (failed_)
    throw Error::silent();
}

std::string resolveInput(const std::string &path, lang::Span namedAt) {
  namespace fs = std::filesystem;
  if (path.empty())
    throw Error("the path is empty");
  std::error_code ignored;
  fs::path beside = namedAt ? fs::path(namedAt.file->name()).parent_path() / path : fs::path(path);
  return fs::absolute(fs::exists(beside, ignored) ? beside : fs::path(path), ignored).string();
}

std::vector<std::string> libraryWords(Interpreter &interpreter, std::string_view name) {
  std::vector<std::string> words;
  if (const Value *list = interpreter.library()->member(name))
    for (const Value &word : toList(*list, name))
      words.push_back(show(word));
  return words;
}

} // namespace voltaic::frontend
