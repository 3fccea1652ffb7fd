// The pass with which voltaic-opt runs `emitKernels`.
include "mlir/Pass/PassBase.td"

def EmitKernelsPass : Pass<"vt-emit-kernels", "::mlir::ModuleOp"> {
  let summary = "Generates CPU kernels, and the host code that launches them";
  let options = [Option<"target", "target", "schedule::Target",
                        [{*schedule::findTarget("x86-64-v3")}], "The CPU">];
}
