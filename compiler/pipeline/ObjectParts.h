// Cuts the code for a CPU into parts, each of which becomes an object file of its own.
#pragma once

#include "compiler/schedule/Target.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::pipeline {

/// One kernel, one constant, or some entry points. Its object depends on nothing but this and the
/// target, so it does not matter which thread or which earlier process compiles it.
struct ObjectPart {
  /// A module in MLIR's bytecode, without locations, that declares the symbols of other parts.
  std::string bytecode;
  /// A kernel or a constant is named `STEM.HASH`. The hash covers the target and the bytecode, and
  /// so all that the part refers to. Entry points keep their own names, and leave this empty.
  std::string symbol = {};
  bool isKernel = false;
  /// The extensions that it is compiled for. Variants that differ only in their dot products of
  /// bytes share all the parts that have none.
  std::vector<std::string> features = {};
};

/// Consumes a module that has been through `cpu::emitKernels`.
std::vector<ObjectPart> splitIntoParts(mlir::ModuleOp emitted, const schedule::Target &target);

/// `context` has the dialects of `makeContext`, and no other thread uses it meanwhile.
llvm::Expected<std::string> compilePart(const ObjectPart &part, schedule::Target target,
                                        mlir::MLIRContext &context);

} // namespace voltaic::pipeline
