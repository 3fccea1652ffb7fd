// Lowers the emitted kernels to LLVM IR.
#pragma once

#include <llvm/IR/Module.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::cpu {

void registerTranslations(mlir::DialectRegistry &registry);

/// Consumes `module`. After a failure it returns null, and the context has the diagnostic.
std::unique_ptr<llvm::Module> lowerToLlvm(mlir::ModuleOp module, llvm::LLVMContext &context);

} // namespace voltaic::cpu
