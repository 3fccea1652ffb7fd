// Lowers the emitted kernels to LLVM IR, and compiles that to machine code.
#pragma once

#include "compiler/schedule/Target.h"

#include <llvm/IR/Module.h>
#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::cpu {

void registerTranslations(mlir::DialectRegistry &registry);

/// Consumes `module`. After a failure it returns null, and the context has the diagnostic.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp module, llvm::LLVMContext &context);

enum class Output { LlvmIr, Assembly, Object };

/// Optimises `module` in place and compiles it. Safe to call from several threads at once.
std::string generateCode(llvm::Module &module, const schedule::Target &target, Output output);

/// The variants that a `--cpu-target` stands for, best first. `portable` and `native` include those
/// with dot products of bytes only if `graph` has an int8 product.
llvm::Expected<std::vector<schedule::Target>> selectTargets(llvm::StringRef name,
                                                            mlir::ModuleOp graph = {});

} // namespace voltaic::cpu
