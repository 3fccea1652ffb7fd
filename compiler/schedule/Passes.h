// Planning: from an optimised graph to fused groups with layouts, an order and addresses.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/schedule/Target.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>

namespace voltaic::schedule {

inline bool callsLibrary(mlir::Operation *op) { return op && op->hasAttr(vt::kLibraryAttr); }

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
