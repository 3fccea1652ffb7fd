// Planning: from an optimised graph to fused groups with layouts, an order and addresses.
#pragma once

#include "compiler/schedule/Target.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>

namespace voltaic::schedule {

/// What `planMemory` leaves behind, in bytes: on the module, each function and each state, and on
/// each group or scan, with an arena offset for each result. A result that is returned or carried
/// has `kElsewhere` instead. A scan has one more offset, from which those in its body count.
inline constexpr llvm::StringLiteral kStateBytesAttr = "vt.state_bytes";
inline constexpr llvm::StringLiteral kArenaBytesAttr = "vt.arena_bytes";
inline constexpr llvm::StringLiteral kOffsetAttr = "vt.offset";
inline constexpr llvm::StringLiteral kOffsetsAttr = "vt.offsets";
inline constexpr int64_t kElsewhere = -1;

/// On a group whose chains, rather than results, are shared among threads: the bytes that hold a
/// count of finished tiles and then each chain's sums. They get one more offset, after the
/// results'.
inline constexpr llvm::StringLiteral kChainBytesAttr = "vt.chain_bytes";

/// On a contraction, and then on its group, that oneDNN is to compute.
inline constexpr llvm::StringLiteral kLibraryAttr = "vt.library";
inline bool callsLibrary(mlir::Operation *op) { return op && op->hasAttr(kLibraryAttr); }

/// On a function that is to compute tensors again, until it needs only this much of its peak of
/// memory; and on each group or scan that then repeats another.
inline constexpr llvm::StringLiteral kKeptPercentAttr = "vt.kept_percent";
inline constexpr llvm::StringLiteral kRepeatedAttr = "vt.repeated";

// The steps, in the order in which they run.
void recompute(mlir::ModuleOp module, const Target &target);
mlir::LogicalResult fuse(mlir::func::FuncOp function);
void evict(mlir::func::FuncOp function);
void chooseLayouts(mlir::ModuleOp module, const Target &target);
void hoistInvariants(mlir::func::FuncOp function);
void schedule(mlir::func::FuncOp function);
void planMemory(mlir::ModuleOp module);

void addPlanningPasses(mlir::OpPassManager &passes, const Target &target);
/// Only fusion and scheduling, which leave every tensor dense and without an address.
void addGroupingPasses(mlir::OpPassManager &passes);
void registerPasses();

} // namespace voltaic::schedule
