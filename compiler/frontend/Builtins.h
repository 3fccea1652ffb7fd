// Registers the built-in functions on which lang/std builds. Each subject has its own file.
#pragma once

#include "compiler/frontend/Interpreter.h"
#include "compiler/frontend/Tensors.h"

namespace voltaic::frontend::builtins {

using Values = llvm::ArrayRef<Value>;

vt::Shape toShape(const Value &value);

void add(Scope &scope, std::string_view name, std::vector<Function::Parameter> parameters,
         Builtin body, bool initializes = false);
/// A last parameter that gathers the remaining arguments in a list.
Function::Parameter rest(std::string_view name);

void addEinsum(Scope &scope);
void addIndexing(Scope &scope);
void addLoops(Scope &scope);
void addMistakes(Scope &scope);
void addWeights(Scope &scope);

/// Gives `value` with `f` applied to each item that is not a list, however deep.
Value mapLeaves(const Value &value, llvm::function_ref<Value(const Value &)> f);

} // namespace voltaic::frontend::builtins
