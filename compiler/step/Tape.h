// The block on which tensor operations are recorded before they belong to any entry.
//
// One tape holds every op of a model, from its initial values to its training step. The block's
// arguments are placeholders for what is known only at run time. An entry is made by copying out
// the ops that its results need, so an op that nothing needs costs nothing later.
#pragma once

#include "compiler/ir/DType.h"
#include "compiler/ir/Entries.h"
#include "compiler/ir/GraphBuilder.h"

#include <stdexcept>

namespace voltaic::step {

using schema::DType;
using schema::EntryKey;
using schema::EntryKind;
using schema::Role;

inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;

/// A tensor that lives from one step to the next: a weight, or state of a model or an optimizer.
struct Variable {
  vt::StateKind kind = vt::StateKind::Weight;
  mlir::Value initial;
  /// Placeholders for the key of the draws in `initial`, since that key follows from the name.
  vt::Key key;
  /// The placeholder for the value that the variable has when an entry begins.
  mlir::Value stored;
  /// The value after the assignments that have been traced so far.
  mlir::Value current;
  /// The last part of the name of an optimizer's state, such as `m` in `head.weight/m`.
  std::string label;
};

struct NamedVariable {
  std::string name;
  Variable *variable;
};

/// An argument or a result of an entry: a tensor on the tape, and what it stands for.
struct Port {
  mlir::Value value;
  /// Absent if the port reads or replaces `variable`.
  std::optional<Role> role;
  std::string name = {};
  const Variable *variable = nullptr;
};

inline llvm::SmallVector<mlir::Value> valuesOf(llvm::ArrayRef<Port> ports) {
  return llvm::map_to_vector(ports, [](const Port &port) { return port.value; });
}

/// A mistake in the model or its training, worded for its author.
struct Error {
  std::string message;
  std::string help = {};
  /// The variable whose definition is at fault, if any.
  const Variable *culprit = nullptr;
  /// The variable whose use is at fault, if any.
  const Variable *misused = nullptr;
};

/// A front end overrides the virtual methods to add its own source locations, limits and errors.
class Tape {
public:
  explicit Tape(mlir::MLIRContext &context);
  virtual ~Tape() = default;

  virtual vt::GraphBuilder &builder() { return builder_; }
  virtual mlir::Location location() { return builder_.getLoc(); }
  virtual mlir::Value placeholder(llvm::ArrayRef<int64_t> shape, mlir::Type element);
  [[noreturn]] virtual void fail(const Error &error) const {
    throw std::invalid_argument(error.message);
  }

  mlir::Type typeOf(DType type) { return vt::elementTypeOf(type, builder_.getContext()); }
  mlir::Value intPlaceholder() { return placeholder({}, typeOf(DType::I32)); }
  /// The placeholders for the random key that every entry receives.
  vt::Key key() const { return key_; }
  /// Gives an independent key for each `site`.
  vt::Key deriveKey(vt::Key key, std::string_view site);

  /// `Derived` lets a front end keep its own facts with the variable, which the tape owns.
  template <typename Derived = Variable>
  Derived &addVariable(vt::StateKind kind, mlir::Value initial, vt::Key key = {}) {
    requireStorable(initial);
    mlir::Value stored = placeholder(vt::shapeOf(initial), vt::elementOf(initial));
    auto variable = std::make_shared<Derived>(Variable{kind, initial, key, stored, stored, ""});
    variables_[stored] = variable;
    return *variable;
  }
  /// Null unless `value` is the `stored` of a variable.
  Variable *findVariable(mlir::Value value) const { return variables_.lookup(value).get(); }

  /// Maps placeholders to the values that they stand for, which may have been recorded later.
  using Substitutions = llvm::DenseMap<mlir::Value, mlir::Value>;
  /// Adds a function to `module`. Fails if an output needs a placeholder that is not an input.
  mlir::func::FuncOp emit(mlir::ModuleOp module, const EntryKey &key, llvm::ArrayRef<Port> inputs,
                          llvm::ArrayRef<Port> outputs, const Substitutions &substitutions);

protected:
  mlir::Block block_;
  vt::GraphBuilder builder_;

private:
  void requireStorable(mlir::Value tensor) const;

  vt::Key key_;
  llvm::DenseMap<mlir::Value, std::shared_ptr<Variable>> variables_;
};

} // namespace voltaic::step
