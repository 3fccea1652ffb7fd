// From emitted kernels to LLVM IR.
#pragma once

#include <llvm/IR/Module.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::cpu {

void registerTranslations(mlir::DialectRegistry &registry);

/// Consumes `module`. Null after a failure, which goes to the context's diagnostics.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp module, llvm::LLVMContext &context);

} // namespace voltaic::cpu
