// The symbols that all entry points share: kernels and constants.
#pragma once

#include "compiler/target/cpu/CodeBuilder.h"
#include "compiler/target/cpu/Launches.h"
#include "compiler/target/cpu/Tiling.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace voltaic::cpu {

class Symbols {
public:
  Symbols(mlir::ModuleOp module, const schedule::Target &target)
      : module(module), target(target), sites(numberLaunches(module)) {}

  mlir::LLVM::LLVMFuncOp addFunction(llvm::StringRef name, llvm::ArrayRef<mlir::Type> arguments,
                                     mlir::Location location, mlir::LLVM::Linkage linkage);
  /// Adds a `voltaic_kernel_t` whose name starts with `stem`, and whose code `fill` writes. If an
  /// equal kernel exists, that is returned instead.
  mlir::LLVM::LLVMFuncOp addKernel(const std::string &stem, mlir::Location location,
                                   llvm::function_ref<void(mlir::Block &)> fill);
  /// All slices of one shape share a kernel, because its caller adds their offsets.
  struct SharedKernel {
    mlir::LLVM::LLVMFuncOp function;
    Tiling tiling;
    /// For each of the group's accesses, the elements by which to advance the tensor's pointer.
    llvm::SmallVector<int64_t> starts;
  };
  SharedKernel kernelFor(vt::GroupOp group, llvm::ArrayRef<int64_t> tileSizes);
  /// The number of the launch site that `op` is, or is a part of.
  size_t siteOf(mlir::Operation *op) const { return sites.at(op); }
  /// Returns the address of a constant array with these contents. Equal arrays share a global.
  Pointer addressOf(CodeBuilder &b, llvm::ArrayRef<char> contents, vt::DType type);

private:
  struct Emitted {
    vt::GroupOp group;
    Nest nest;
    mlir::LLVM::LLVMFuncOp kernel;
    Tiling tiling;
    const Tactic *tactic;
  };

  mlir::ModuleOp module;
  const schedule::Target &target;
  llvm::DenseMap<mlir::Operation *, size_t> sites;
  llvm::StringMap<llvm::SmallVector<mlir::LLVM::LLVMFuncOp>> kernels;
  llvm::StringMap<std::vector<Emitted>> groups;
  llvm::DenseMap<mlir::Attribute, mlir::LLVM::GlobalOp> globals;
};

} // namespace voltaic::cpu
