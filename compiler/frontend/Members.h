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
};
Members collectMembers(Interpreter &interpreter, const Instance &model);
std::vector<step::NamedVariable> variablesOf(llvm::ArrayRef<NamedTensor> tensors);

/// A number that tells the tensor from the script's other weights and state.
inline int64_t identityOf(const Persistent &tensor) {
  return llvm::cast<mlir::BlockArgument>(tensor.stored).getArgNumber();
}

/// Any callback may be absent. Each thing is visited once, under the first path that leads to it.
struct MemberVisitor {
  llvm::function_ref<void(Persistent &, const std::string &path)> persistent = nullptr;
  /// Gets the models inside the visited one.
  llvm::function_ref<void(Instance &, const std::string &path)> model = nullptr;
  /// Gets a tensor that is neither a weight nor a state, though it may be computed from one.
  llvm::function_ref<void(mlir::Value)> computed = nullptr;
};

void visitMembers(Interpreter &interpreter, const Instance &model, const MemberVisitor &visitor);
/// Gives each weight, state and layer inside `model` its path from there.
void labelMembers(Interpreter &interpreter, const Instance &model);

} // namespace voltaic::frontend
