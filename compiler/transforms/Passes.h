// The target-independent optimizations, which Passes.td describes.
#pragma once

#include "compiler/ir/PerGraphPass.h"

#include <mlir/Pass/PassManager.h>

namespace voltaic::vt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/transforms/Passes.h.inc"

/// Does what `vt-simplify` does to one graph.
mlir::LogicalResult simplify(mlir::Block &graph);

/// Runs after differentiation. It leaves no spread and no dead op, and composite elementwise ops
/// only in the entry that draws the weights.
inline void addOptimizationPasses(mlir::OpPassManager &passes) {
  // Simplifying first lets the expansions see constant operands and work on the smallest shapes.
  passes.addPass(createSimplifyPass());
  passes.addPass(createSimplifySlicesPass());
  passes.addPass(createExpandSpreadsPass());
  passes.addPass(createExpandMathPass());
  passes.addPass(createSimplifyPass());
}

/// Makes this folder's passes, and the pipeline `vt-optimize`, available by name.
inline void registerOptimizationPasses() {
  registerTransformsPasses();
  mlir::PassPipelineRegistration<>("vt-optimize", "Simplifies, and expands to basic ops",
                                   addOptimizationPasses);
}

} // namespace voltaic::vt
