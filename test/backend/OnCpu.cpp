#include "compiler/cpu/Machine.h"
#include "test/backend/Harness.h"

namespace voltaic::testing {

::testing::AssertionResult deviceGivesBits(mlir::ModuleOp module,
                                           llvm::ArrayRef<reference::Tensor> arguments,
                                           llvm::ArrayRef<reference::Tensor> expected,
                                           Coverage coverage) {
  std::vector<plan::Target> targets = runnableTargets();
  if (coverage == Coverage::Usual)
    targets = llvm::cantFail(cpu::selectTargets("native"));
  return givesBits(module, arguments, expected, targets);
}

} // namespace voltaic::testing
