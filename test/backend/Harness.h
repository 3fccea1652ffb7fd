// Compares compiled code with the reference interpreter.
#pragma once

#include "compiler/plan/Target.h"
#include "compiler/reference/Tensor.h"

#include <gtest/gtest.h>

namespace voltaic::testing {

/// Every instruction set that this processor has, and the schedules of the others lowered to one of
/// them. The last has a tiny cache, so that small graphs are cut into blocks too.
std::vector<plan::Target> runnableTargets();

// In each of these, the module has one function.

std::vector<reference::Tensor> interpret(mlir::ModuleOp module,
                                         llvm::ArrayRef<reference::Tensor> arguments);
/// On 1, 2 and 5 threads.
::testing::AssertionResult givesBits(mlir::ModuleOp module,
                                     llvm::ArrayRef<reference::Tensor> arguments,
                                     llvm::ArrayRef<reference::Tensor> expected,
                                     llvm::ArrayRef<plan::Target> targets);
/// For each runnable target.
::testing::AssertionResult matchesInterpreter(mlir::ModuleOp module,
                                              llvm::ArrayRef<reference::Tensor> arguments);

} // namespace voltaic::testing
