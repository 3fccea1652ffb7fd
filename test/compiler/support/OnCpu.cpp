#include "compiler/target/cpu/Machine.h"
#include "test/compiler/support/Harness.h"

namespace voltaic::testing {

::testing::AssertionResult deviceGivesBits(mlir::ModuleOp module,
                                           llvm::ArrayRef<reference::Tensor> arguments,
                                           llvm::ArrayRef<reference::Tensor> expected,
                                           Coverage coverage) {
  std::vector<schedule::Target> targets = runnableTargets(module);
  if (coverage == Coverage::Usual)
    targets = llvm::cantFail(cpu::selectTargets("native", module));
  return givesBits(module, arguments, expected, targets);
}

} // namespace voltaic::testing
