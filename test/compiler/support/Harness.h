// Compares compiled code with the reference interpreter.
#pragma once

#include "compiler/reference/Tensor.h"
#include "compiler/schedule/Target.h"
#include "runtime/exec/Artifact.h"

#include <gtest/gtest.h>

namespace voltaic::testing {

/// Every instruction set that this processor has, and the schedules of the others lowered to one of
/// them. The last has a tiny cache, so that small graphs are cut into blocks too. Those with dot
/// products of bytes are included if `module` has an int8 product.
std::vector<schedule::Target> runnableTargets(mlir::ModuleOp module = {});

// In each of these, the module has one function.

std::vector<reference::Tensor> interpret(mlir::ModuleOp module,
                                         llvm::ArrayRef<reference::Tensor> arguments);
/// On 1, 2 and 5 threads.
::testing::AssertionResult givesBits(mlir::ModuleOp module,
                                     llvm::ArrayRef<reference::Tensor> arguments,
                                     llvm::ArrayRef<reference::Tensor> expected,
                                     llvm::ArrayRef<schedule::Target> targets);
/// Runs `artifact`, which `module` was compiled to. Empty if it gives the expected bits.
std::string findDifference(const rt::Artifact &artifact, mlir::ModuleOp module,
                           llvm::ArrayRef<reference::Tensor> arguments,
                           llvm::ArrayRef<reference::Tensor> expected, schema::Device device,
                           int threads);

/// Which of a device's targets to try. With `Some`, a GPU has one of its cards for each module.
enum class Coverage : uint8_t { Usual, Some, Every };

/// A program gets this from OnCpu.cpp or from OnGpu.cpp.
::testing::AssertionResult deviceGivesBits(mlir::ModuleOp module,
                                           llvm::ArrayRef<reference::Tensor> arguments,
                                           llvm::ArrayRef<reference::Tensor> expected,
                                           Coverage coverage = Coverage::Every);

} // namespace voltaic::testing
