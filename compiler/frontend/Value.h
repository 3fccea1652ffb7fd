// The values of the language, and the scopes that name them.
#pragma once

#include "compiler/frontend/Error.h"
#include "compiler/step/Trace.h"
#include "lang/Ast.h"

#include <llvm/ADT/MapVector.h>

#include <functional>
#include <memory>
#include <variant>

namespace voltaic::frontend {

using schema::DType;
using schema::EntryKey;
using schema::EntryKind;
using schema::Role;
using step::kMaxElements;
using step::Port;
using step::Trace;

class Interpreter;
struct Dataset;
struct Function;
struct Instance;
struct List;
struct ModelSettings;
struct Scope;

using DatasetPtr = std::shared_ptr<Dataset>;
using FunctionPtr = std::shared_ptr<const Function>;
using InstancePtr = std::shared_ptr<Instance>;
using ListPtr = std::shared_ptr<const List>;
using ScopePtr = std::shared_ptr<Scope>;
using TextPtr = std::shared_ptr<const std::string>;

struct None {};
/// What a function gives when it returns nothing.
struct Unit {};
/// Stands for a name whose statement failed, so that its uses report nothing further.
struct Poison {};

struct Tensor {
  mlir::Value value;
  /// How much each element counts in a mean loss. Null unless it comes from `weighted`.
  mlir::Value weights = {};
};

/// The result of `param` or of `state`. Its `label` is the first name that held it.
struct Persistent : step::Variable {
  bool trainable = false;
  lang::Span span = {};
  /// Its name in the model that is being trained, or else in the last one made that holds it.
  std::string path = {};
  /// In a program that holds several models: the `seed` of the model that it belongs to, if any.
  std::optional<int64_t> seed = {};
  /// Whether an earlier `train` or `load` has given it a value, so that the script draws none.
  bool hasValue = false;
  /// How the loss of its latest `train` read the model's output, as in `LossNotes`.
  std::string loss = {};
};

/// The result of `state`: a variable bound to it stores whatever is assigned later.
struct StateRef {
  Persistent *state;
};

struct Value {
  std::variant<None, Unit, Poison, bool, int64_t, double, TextPtr, ListPtr, Tensor, StateRef,
               FunctionPtr, InstancePtr, DatasetPtr>
      data;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&data);
  }
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(data);
  }
  bool isNumber() const { return is<int64_t>() || is<double>(); }
  bool isCallable() const;
};

struct List {
  std::vector<Value> items;
  /// The number of items and of levels, nested lists included, which bound the cost of any walk.
  int64_t total = 0;
  int depth = 1;
};

struct Arguments {
  std::vector<Value> positional;
  std::vector<std::pair<std::string_view, Value>> keywords = {};
};

/// A function written in C++, which receives one value for each parameter.
using Builtin = std::function<Value(Interpreter &, llvm::ArrayRef<Value>)>;

/// Anything with parameters: a `fn`, a model template, a `struct` or a built-in.
struct Function {
  struct Parameter {
    std::string_view name;
    std::optional<Value> fallback = {};
    /// Whether a property such as `loss huber(delta=2)` supplied `fallback`.
    bool preset = false;
    /// Whether it is written `*name`, and so gets the remaining positional arguments as a list.
    bool isRest = false;
  };

  std::string_view name;
  std::vector<Parameter> parameters;
  std::variant<const lang::Function *, const lang::Model *, const lang::Struct *, Builtin> body;
  ScopePtr scope = {};
  /// The function that this one presets arguments of, if any.
  FunctionPtr original = {};
  /// Whether its first argument is an initial value, whose random draws have a key of their own.
  bool initializes = false;

  int64_t requiredCount() const;
  bool hasRest() const { return !parameters.empty() && parameters.back().isRest; }
  /// The argument given for each parameter, or null.
  std::vector<const Value *> match(const Arguments &arguments) const;
};

/// A model or a struct. Its members are the names in `scope`.
struct Instance {
  std::string_view name;
  lang::Span span;
  ScopePtr scope;
  /// Null for a struct.
  std::shared_ptr<ModelSettings> settings = {};
  /// The user's line that made it, and its path in the model that holds it, for messages.
  lang::Span origin = {};
  std::string path = {};

  /// Null unless the member `forward` is a function.
  const Function *forward() const;
};

/// As in Volta, one word may name one thing of each kind.
enum class Namespace { Variable, Function, Model, Dataset };

struct Binding {
  Value value;
  /// Whether it was declared without `=`, so that it keeps its type and functions may assign to it.
  bool declared = false;
};

struct Scope {
  ScopePtr parent;
  llvm::SmallMapVector<std::pair<llvm::StringRef, Namespace>, Binding, 8> bindings = {};
  bool captured = false;

  Binding *find(std::string_view name, Namespace space);
  void bind(std::string_view name, Namespace space, Binding binding);
  /// Looks in this scope alone, and takes the first namespace that has the name.
  const Value *member(std::string_view name);
  std::vector<std::string> publicNames() const;
};

inline Value wrap(mlir::Value tensor) { return {Tensor{tensor}}; }
std::vector<Value> wrapAll(mlir::ValueRange tensors);
Value makeText(std::string text);
Value makeList(std::vector<Value> items);
Value makeIntegers(llvm::ArrayRef<int64_t> numbers);
/// A `state` becomes the tensor that it holds now.
Value read(const Value &value);
/// The items of a list, or else the value alone.
std::vector<Value> itemsOf(const Value &value);
/// The tensors in a value, however deep in lists.
llvm::SmallVector<mlir::Value> tensorsIn(const Value &value);
FunctionPtr presetArguments(const FunctionPtr &function, const Arguments &arguments);

// Each throws an Error that starts with `what` if the value is of another type.
bool toBool(const Value &value, std::string_view what);
/// Accepts a whole float.
int64_t toInteger(const Value &value, std::string_view what);
double toNumber(const Value &value, std::string_view what);
const std::string &toText(const Value &value, std::string_view what);
const std::vector<Value> &toList(const Value &value, std::string_view what);
/// A list of integers, or one integer.
vt::Shape toIntegers(const Value &value, std::string_view what);

/// The word that `type_of` gives, such as `int`, `list` or `tensor`.
std::string_view typeName(const Value &value);
/// The text that `print` shows. A tensor shows its type, as in `f32[64, 10]`.
std::string show(const Value &value);
std::string showShape(llvm::ArrayRef<int64_t> shape);
std::string showType(mlir::Value tensor);
/// A phrase for messages: `the string "a"`, `the function relu`, `f32[3]`.
std::string describe(const Value &value);

} // namespace voltaic::frontend
