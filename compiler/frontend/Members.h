// Finds a model's weights, state and layers, and names each by the members that lead to it.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

struct NamedTensor {
  std::string name;
  Persistent *tensor;
  /// In a program that holds several models: the one in which `name` is a path.
  std::string owner = {};

  std::string qualifiedName() const { return owner.empty() ? name : owner + ":" + name; }
};

/// Everything that can be reached through a model's members.
struct Members {
  /// Each tensor is listed once, under the first path that leads to it.
  std::vector<NamedTensor> tensors;
  /// The model and the models inside it.
  std::vector<const Instance *> models;
  /// The tensors that are neither weights nor state, though they may be computed from those.
  llvm::SmallVector<mlir::Value> computed = {};
};
Members findMembers(Interpreter &interpreter, const Instance &model);
/// The same, but it throws unless each tensor has a name of its own.
Members collectMembers(Interpreter &interpreter, const Instance &model);
/// The weights whose names match any of the `patterns` of a property. Each must match one.
llvm::DenseSet<const Persistent *> matchWeights(const Members &members, const Value &patterns,
                                                std::string_view property);
std::vector<step::NamedVariable> variablesOf(llvm::ArrayRef<NamedTensor> tensors);

/// A number that tells the tensor from the script's other weights and state.
inline int64_t identityOf(const Persistent &tensor) {
  return llvm::cast<mlir::BlockArgument>(tensor.stored).getArgNumber();
}

/// Gives each weight, state and layer inside `model` its path from there.
void labelMembers(Interpreter &interpreter, const Instance &model);

} // namespace voltaic::frontend
