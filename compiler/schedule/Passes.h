// Planning turns an optimized graph into fused groups with layouts, an order and addresses.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

/// Lets a pass take a whole `Target` from C++, and a target's name from the command line.
template <>
struct llvm::cl::parser<voltaic::schedule::Target> : basic_parser<voltaic::schedule::Target> {
  using basic_parser::basic_parser;
  static bool parse(Option &option, StringRef, StringRef name, parser_data_type &target) {
    auto found = voltaic::schedule::findTarget(name);
    target = found.value_or(target);
    return !found && option.error("unknown target " + name);
  }
  static void print(raw_ostream &out, const parser_data_type &target) { out << target.name; }
  static void printOptionDiff(const Option &, const parser_data_type &, const OptVal &, size_t) {}
};

namespace voltaic::schedule {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/schedule/Passes.h.inc"

inline void addTablePasses(mlir::OpPassManager &passes) {
  passes.addPass(createUpdateRowsPass());
  passes.addNestedPass<mlir::func::FuncOp>(createSortScattersPass());
}

inline void addPlanningPasses(mlir::OpPassManager &passes, const Target &target) {
  addTablePasses(passes);
  passes.addNestedPass<mlir::func::FuncOp>(createSinkMasksPass());
  passes.addNestedPass<mlir::func::FuncOp>(createQuantizeFactorsPass());
  passes.addPass(createDuplicateProducersPass({target}));
  passes.addNestedPass<mlir::func::FuncOp>(createFusePass());
  passes.addNestedPass<mlir::func::FuncOp>(createRematerializePass());
  passes.addNestedPass<mlir::func::FuncOp>(createSkipZerosPass());
  passes.addPass(createChooseLayoutsPass({target}));
  passes.addNestedPass<mlir::func::FuncOp>(createHoistPass());
  passes.addNestedPass<mlir::func::FuncOp>(createSchedulePass());
  passes.addNestedPass<mlir::func::FuncOp>(createLiftScansPass());
  passes.addPass(createFormRegionsPass({target}));
  passes.addPass(createPlanMemoryPass());
}

/// Adds the passes that a GPU needs too. They leave every tensor dense and without an address.
inline void addGroupingPasses(mlir::OpPassManager &passes) {
  addTablePasses(passes);
  for (auto *create : {createQuantizeFactorsPass, createFusePass, createRematerializePass,
                       createHoistPass, createSchedulePass})
    passes.addNestedPass<mlir::func::FuncOp>(create());
}

} // namespace voltaic::schedule
