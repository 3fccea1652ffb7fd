// Differentiation and the passes around it, which Passes.td describes.
#pragma once

#include "compiler/ir/PerGraphPass.h"

#include <mlir/Pass/PassManager.h>

namespace voltaic::vt {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/autograd/Passes.h.inc"

/// The first step of `vt-differentiate`: puts a `vt.batch` on each seed and gradient that has rows.
/// Otherwise a constant seed would let padding into a gradient that never meets the data, such as
/// that of a last bias.
void markGradients(mlir::Block &graph);
/// The second step, for the `vt.grad` ops that `isChosen` accepts.
mlir::LogicalResult expandGradients(mlir::Block &graph,
                                    llvm::function_ref<bool(mlir::Operation *)> isChosen);

inline void addDifferentiationPasses(mlir::OpPassManager &passes) {
  passes.addPass(createCheckRowsPass());
  passes.addPass(createShareEqualRowsPass());
  passes.addPass(createDifferentiatePass());
  passes.addPass(createBoundBatchSumsPass());
}

/// Makes this folder's passes, and the pipeline `vt-autograd`, available by name.
inline void registerDifferentiationPasses() {
  registerAutogradPasses();
  mlir::PassPipelineRegistration<>("vt-autograd", "Checks rows, differentiates, bounds batch sums",
                                   addDifferentiationPasses);
}

} // namespace voltaic::vt
