#include "compiler/transforms/Passes.h"

#include "compiler/analysis/EqualRows.h"
#include "compiler/autograd/Passes.h"

namespace voltaic::vt {

void addDifferentiationPasses(mlir::OpPassManager &passes) {
  passes.addPass(createCheckRowsPass());
  passes.addPass(createShareEqualRowsPass());
  passes.addPass(createDifferentiatePass());
  passes.addPass(createBoundBatchSumsPass());
}

void addOptimizationPasses(mlir::OpPassManager &passes) {
  // First, so that the expansions see constant operands and work on the smallest shapes.
  passes.addPass(createSimplifyPass());
  passes.addPass(createExpandSpreadsPass());
  passes.addPass(createExpandMathPass());
  passes.addPass(createSimplifyPass());
}

void registerGraphPasses() {
  for (auto *create :
       {createCheckRowsPass, createShareEqualRowsPass, createDifferentiatePass,
        createBoundBatchSumsPass, createFoldPass, createAlgebraPass, createCsePass, createDcePass,
        createSimplifyPass, createExpandSpreadsPass, createExpandMathPass})
    mlir::registerPass(create);
  mlir::PassPipelineRegistration<>("vt-autograd", "Checks rows, differentiates, bounds batch sums",
                                   addDifferentiationPasses);
  mlir::PassPipelineRegistration<>("vt-optimize", "Simplifies and expands to basic kinds",
                                   addOptimizationPasses);
}

} // namespace voltaic::vt
