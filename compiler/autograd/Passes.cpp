#include "compiler/autograd/Passes.h"

#include "compiler/analysis/EqualRows.h"

namespace voltaic::vt {

void addDifferentiationPasses(mlir::OpPassManager &passes) {
  passes.addPass(createCheckRowsPass());
  passes.addPass(createShareEqualRowsPass());
  passes.addPass(createDifferentiatePass());
  passes.addPass(createBoundBatchSumsPass());
}

void registerDifferentiationPasses() {
  for (auto *create : {createCheckRowsPass, createShareEqualRowsPass, createDifferentiatePass,
                       createBoundBatchSumsPass})
    mlir::registerPass(create);
  mlir::PassPipelineRegistration<>("vt-autograd", "Checks rows, differentiates, bounds batch sums",
                                   addDifferentiationPasses);
}

} // namespace voltaic::vt
