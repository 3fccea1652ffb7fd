// The passes that turn an optimized graph into a plan, in the order in which they run.
include "mlir/Pass/PassBase.td"

class FunctionPass<string argument> : Pass<argument, "::mlir::func::FuncOp">;
class TargetPass<string argument> : Pass<argument, "::mlir::ModuleOp"> {
  let options = [Option<"target", "target", "Target", [{*findTarget("x86-64-v3")}], "The CPU">];
}

def UpdateRowsPass : Pass<"vt-update-rows", "::mlir::ModuleOp"> {
  let summary = "Updates only the looked-up rows of a table, where the others provably stay";
}

def SortScattersPass : FunctionPass<"vt-sort-scatters"> {
  let summary = "Turns scatter-adds into sorts of their ids and sums of segments";
}

def QuantizeFactorsPass : FunctionPass<"vt-quantize-factors"> {
  let summary = "Stores the factors of int8 products in blocks";
}

def SinkMasksPass : FunctionPass<"vt-sink-masks"> {
  let summary = "Moves large, cheap captures such as a causal mask into scans without a carry";
}

def DuplicateProducersPass : TargetPass<"vt-duplicate-producers"> {
  let summary = "Copies cheap ops into their consumers, where that saves storing a tensor";
}

def FusePass : FunctionPass<"vt-fuse"> {
  let summary = "Fuses ops into groups, each of which becomes one kernel";
  let dependentDialects = ["::mlir::math::MathDialect"];
}

def RematerializePass : FunctionPass<"vt-rematerialize"> {
  let summary = "Runs kernels again, to lower peak memory as far as `vt.kept_percent` asks";
}

def SkipZerosPass : FunctionPass<"vt-skip-zeros"> {
  let summary = "Replaces the pruned weights of contractions by their nonzero blocks";
}

def ChooseLayoutsPass : TargetPass<"vt-choose-layouts"> {
  let summary = "Chooses each group's vector loop, each tensor's layout, and where to use split-K";
}

def HoistPass : FunctionPass<"vt-hoist"> {
  let summary = "Moves loop-invariant kernels out of scans";
}

def SchedulePass : FunctionPass<"vt-schedule"> {
  let summary = "Orders groups so that state is updated in place";
}

def LiftScansPass : FunctionPass<"vt-lift-scans"> {
  let summary = "Turns each scan without a carry into a parallel region over its iterations";
}

def FormRegionsPass : TargetPass<"vt-form-regions"> {
  let summary = "Tiles groups together where that keeps their tensors in a CPU's caches";
}

def PlanMemoryPass : Pass<"vt-plan-memory", "::mlir::ModuleOp"> {
  let summary = "Gives every tensor a fixed offset, and reuses the memory of dead ones";
}
