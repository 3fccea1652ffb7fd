// Walks through all that a model's members lead to.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

/// Any of these may be absent. Each thing is visited once, under the first path that leads to it.
struct MemberVisitor {
  llvm::function_ref<void(Persistent &, const std::string &path)> persistent = nullptr;
  /// The models inside it, and not the model itself.
  llvm::function_ref<void(Instance &, const std::string &path)> model = nullptr;
  /// A tensor that is neither a weight nor a state, though it may be computed from one.
  llvm::function_ref<void(mlir::Value)> computed = nullptr;
};

void visitMembers(Interpreter &interpreter, const Instance &model, const MemberVisitor &visitor);
/// Gives each weight, state and layer inside `model` its path from there.
void labelMembers(Interpreter &interpreter, const Instance &model);

} // namespace voltaic::frontend
