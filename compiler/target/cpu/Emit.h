// Generates kernels from planned groups, and the host functions that launch them.
#pragma once

#include "compiler/schedule/Passes.h"

namespace voltaic::cpu {

struct LaunchSite {
  /// The index of the entry point, in the module's order.
  uint32_t entry;
  std::string kernel;
  mlir::Location location;
  int64_t flops;
  int64_t traffic;
  /// A launch that calls oneDNN has this description instead of a kernel.
  std::optional<schema::OneDnnCallT> libraryCall;
};

struct EmittedCode {
  /// The launches, indexed by the `site` number that the host code passes to `launch`.
  std::vector<LaunchSite> launches;
  int64_t scratchBytes = 0;
};

/// The symbol of the `voltaic_entry_t` for an entry point.
std::string entrySymbol(const schedule::Target &target, size_t entry);

/// Replaces the contents of a planned module by functions of `scf`, `vector`, `arith` and `math`
/// ops, which reach memory through `llvm` pointers.
EmittedCode emitKernels(mlir::ModuleOp module, const schedule::Target &target);

void registerDialects(mlir::DialectRegistry &registry);

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/target/cpu/Passes.h.inc"

} // namespace voltaic::cpu
