#include "compiler/frontend/Value.h"

#include "compiler/frontend/Mistakes.h"

#include <fmt/ranges.h>

#include <array>
#include <charconv>
#include <cmath>

namespace voltaic::frontend {

bool Value::isCallable() const {
  const auto *instance = as<InstancePtr>();
  return is<FunctionPtr>() || (instance && (*instance)->settings);
}

int64_t Function::requiredCount() const {
  return llvm::count_if(parameters, [](const Parameter &p) { return !p.fallback; });
}

std::vector<const Value *> Function::match(const Arguments &arguments) const {
  if (arguments.positional.size() > parameters.size() && !hasRest())
    throw Error("`{}` takes {}{} argument{}, but got {}", name,
                requiredCount() < std::ssize(parameters) ? "at most " : "", parameters.size(),
                parameters.size() == 1 ? "" : "s", arguments.positional.size());
  refuseRateAsArgument(*this, arguments);
  std::vector<const Value *> given(parameters.size());
  for (auto [slot, value] : llvm::zip(llvm::drop_end(given, hasRest()), arguments.positional))
    slot = &value;
  for (const auto &[keyword, value] : arguments.keywords) {
    auto found = std::ranges::find(parameters, keyword, &Parameter::name);
    if (found == parameters.end() || found->isRest) {
      std::vector<std::string> names;
      for (const Parameter &parameter : parameters)
        names.push_back((parameter.isRest ? "*" : "") + std::string(parameter.name));
      throw Error("`{}` has no argument `{}`", name, keyword)
          .help(fmt::format("it is `{}({})`", name, fmt::join(names, ", ")))
          .suggest(keyword, names);
    }
    if (std::exchange(given[found - parameters.begin()], &value))
      throw Error("`{}` got its argument `{}` twice", name, keyword);
  }
  return given;
}

FunctionPtr presetArguments(const FunctionPtr &function, const Arguments &arguments) {
  auto result = std::make_shared<Function>(*function);
  result->original = function->original ? function->original : function;
  std::vector<const Value *> given = function->match(arguments);
  for (auto [parameter, value] : llvm::zip_equal(result->parameters, given))
    if (value)
      parameter = {parameter.name, *value, /*preset=*/true};
  return result;
}

Binding *Scope::find(std::string_view name, Namespace space) {
  auto *found = bindings.find({name, space});
  return found == bindings.end() ? nullptr : &found->second;
}

void Scope::bind(std::string_view name, Namespace space, Binding binding) {
  bindings[{name, space}] = std::move(binding);
}

const Value *Scope::member(std::string_view name) {
  for (Namespace space :
       {Namespace::Variable, Namespace::Function, Namespace::Model, Namespace::Dataset})
    if (const Binding *binding = find(name, space))
      return &binding->value;
  return nullptr;
}

std::vector<std::string> Scope::publicNames() const {
  std::vector<std::string> names;
  for (const auto &[key, binding] : bindings)
    if (!key.first.starts_with("_"))
      names.push_back(key.first.str());
  return names;
}

const Function *Instance::forward() const {
  const Value *member = scope->member("forward");
  return member && member->is<FunctionPtr>() ? member->as<FunctionPtr>()->get() : nullptr;
}

std::vector<Value> wrapAll(mlir::ValueRange tensors) {
  return {llvm::map_iterator(tensors.begin(), wrap), llvm::map_iterator(tensors.end(), wrap)};
}

Value makeText(std::string text) {
  if (std::ssize(text) > kMaxTextBytes)
    throw Error("a string may hold at most {} bytes", kMaxTextBytes);
  return {std::make_shared<const std::string>(std::move(text))};
}

Value makeList(std::vector<Value> items) {
  List list{std::move(items)};
  for (const Value &item : list.items) {
    ++list.total;
    if (const auto *nested = item.as<ListPtr>()) {
      list.total += (*nested)->total;
      list.depth = std::max(list.depth, (*nested)->depth + 1);
    }
  }
  if (list.total > kMaxListItems)
    throw Error("a list may hold at most {} items, those of nested lists included", kMaxListItems);
  if (list.depth > kMaxListDepth)
    throw Error("lists may nest at most {} deep", kMaxListDepth);
  return {std::make_shared<const List>(std::move(list))};
}

Value makeIntegers(llvm::ArrayRef<int64_t> numbers) {
  auto items = llvm::map_range(numbers, [](int64_t number) { return Value{number}; });
  return makeList({items.begin(), items.end()});
}

Value read(const Value &value) {
  if (value.is<Poison>())
    throw Error::silent();
  const auto *reference = value.as<StateRef>();
  return reference ? Value{Tensor{reference->state->current}} : value;
}

std::vector<Value> itemsOf(const Value &value) {
  return value.is<ListPtr>() ? toList(value, "") : std::vector{value};
}

llvm::SmallVector<mlir::Value> tensorsIn(const Value &value) {
  llvm::SmallVector<mlir::Value> tensors;
  if (const auto *list = value.as<ListPtr>()) {
    for (const Value &item : (*list)->items)
      llvm::append_range(tensors, tensorsIn(item));
  } else if (const Value plain = read(value); plain.is<Tensor>()) {
    tensors.push_back(plain.as<Tensor>()->value);
  }
  return tensors;
}

namespace {

template <typename T>
const T &heldAs(const Value &value, std::string_view what, std::string_view wanted) {
  if (const T *held = value.as<T>())
    return *held;
  throw Error("{} must be {}, but is {}", what, wanted, describe(value));
}

std::string showFloat(double value) {
  // The longest double in fixed notation is the smallest subnormal.
  std::array<char, 400> text;
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed).ptr};
}

/// Lists and structs can share their parts, so the text may be far larger than the value.
class Printer {
public:
  std::string text;

  void print(const Value &value, int depth) {
    if (std::ssize(text) > kMaxTextBytes || depth > kMaxListDepth)
      throw Error("this value is too large to show");
    std::visit(lang::Overloaded{
                   [&](bool truth) { text += truth ? "true" : "false"; },
                   [&](int64_t number) { text += std::to_string(number); },
                   [&](double number) { text += showFloat(number); },
                   [&](const TextPtr &string) { text += depth ? '"' + *string + '"' : *string; },
                   [&](const ListPtr &list) { printItems(list->items, "[]", depth); },
                   [&](const Tensor &tensor) { text += showType(tensor.value); },
                   [&](StateRef reference) { text += showType(reference.state->stored); },
                   [&](const FunctionPtr &function) { text += function->name; },
                   [&](const InstancePtr &instance) { printInstance(*instance, depth); },
                   [&](const auto &) { text += typeName(value); }},
               value.data);
  }

private:
  void printItems(const std::vector<Value> &items, std::string_view brackets, int depth) {
    text += brackets[0];
    llvm::interleave(
        items, [&](const Value &item) { print(item, depth + 1); }, [&] { text += ", "; });
    text += brackets[1];
  }

  void printInstance(const Instance &instance, int depth) {
    text += instance.name;
    if (instance.settings)
      return;
    std::vector<Value> fields;
    for (const auto &[key, binding] : instance.scope->bindings)
      fields.push_back(binding.value);
    printItems(fields, "()", depth);
  }
};

} // namespace

bool toBool(const Value &value, std::string_view what) {
  return heldAs<bool>(value, what, "true or false");
}

int64_t toInteger(const Value &value, std::string_view what) {
  const auto *number = value.as<double>();
  if (number && std::trunc(*number) == *number && std::abs(*number) < 0x1p63)
    return static_cast<int64_t>(*number);
  return heldAs<int64_t>(value, what, "a whole number");
}

double toNumber(const Value &value, std::string_view what) {
  if (const auto *number = value.as<double>())
    return *number;
  const int64_t integer = heldAs<int64_t>(value, what, "a number");
  constexpr int64_t kExact = int64_t{1} << 53;
  if (integer > kExact || integer < -kExact)
    throw Error("{} is too large to become a float exactly", integer);
  return static_cast<double>(integer);
}

const std::string &toText(const Value &value, std::string_view what) {
  return *heldAs<TextPtr>(value, what, "a string");
}

const std::vector<Value> &toList(const Value &value, std::string_view what) {
  return heldAs<ListPtr>(value, what, "a list")->items;
}

vt::Shape toIntegers(const Value &value, std::string_view what) {
  if (value.isNumber())
    return {toInteger(value, what)};
  vt::Shape numbers;
  for (const Value &item : toList(value, what))
    numbers.push_back(toInteger(item, fmt::format("each item of {}", what)));
  return numbers;
}

std::string_view typeName(const Value &value) {
  constexpr std::array kNames{"none", "unit",   "",       "bool",     "int",    "float",  "string",
                              "list", "tensor", "tensor", "function", "struct", "dataset"};
  static_assert(kNames.size() == std::variant_size_v<decltype(value.data)>);
  return value.is<InstancePtr>() && value.isCallable() ? "model"
                                                       : kNames.at(read(value).data.index());
}

std::string show(const Value &value) {
  Printer printer;
  printer.print(value, 0);
  return std::move(printer.text);
}

std::string showShape(llvm::ArrayRef<int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::string showType(mlir::Value tensor) {
  return std::string(nameOf(vt::dtypeOf(tensor))) + showShape(vt::shapeOf(tensor));
}

std::string describe(const Value &value) {
  if (value.is<DatasetPtr>())
    return "a dataset";
  if (const auto *list = value.as<ListPtr>())
    return fmt::format("a list of {}", (*list)->items.size());
  if (const auto *text = value.as<TextPtr>())
    return fmt::format("the string \"{}\"", **text);
  if (const auto *instance = value.as<InstancePtr>())
    return fmt::format("the {} `{}`", typeName(value), (*instance)->name);
  if (const auto *function = value.as<FunctionPtr>())
    return fmt::format("the function `{}`", (*function)->name);
  return (read(value).is<Tensor>() ? "the tensor " : "") + show(value);
}

} // namespace voltaic::frontend
