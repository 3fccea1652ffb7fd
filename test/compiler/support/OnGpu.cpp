// Runs generated CUDA on the stand-in driver, through the real runtime.
#include "test/compiler/support/OnGpu.h"

#include "compiler/pipeline/Variants.h"
#include "compiler/target/cpu/Machine.h"
#include "test/compiler/support/Harness.h"

#include <cstdlib>

namespace voltaic::testing {

cuda::Card tinyCard() {
  cuda::Card card = cuda::Card::typicalOf(pipeline::kDefaultCudaArchitecture);
  card.multiprocessors = 1;
  card.threads = 512;
  card.elementsSideBySide = 4096;
  return card;
}

::testing::AssertionResult deviceGivesBits(mlir::ModuleOp module,
                                           llvm::ArrayRef<reference::Tensor> arguments,
                                           llvm::ArrayRef<reference::Tensor> expected,
                                           Coverage coverage) {
  std::vector<cuda::Card> cards{cuda::Card::typicalOf(pipeline::kDefaultCudaArchitecture)};
  if (coverage == Coverage::Every)
    cards.push_back(tinyCard());
  else if (coverage == Coverage::Some && pipeline::hashGraph(module).back() % 2 == 0)
    cards.front() = tinyCard();

  for (const cuda::Card &card : cards) {
    auto compiled =
        pipeline::compileVariants(module, {}, llvm::cantFail(cpu::selectTargets("native")), card);
    if (!compiled)
      return ::testing::AssertionFailure() << llvm::toString(compiled.takeError());
    auto artifact = rt::Artifact::fromBytes(compiled->sharedObject, "test");
    for (const char *order : {"ascending", "descending", "shuffle"}) {
      setenv("VOLTAIC_STANDIN_ORDER", order, /*overwrite=*/1);
      std::string difference =
          findDifference(artifact, module, arguments, expected, schema::Device::Cuda, 1);
      if (!difference.empty())
        return ::testing::AssertionFailure() << card.multiprocessors << " multiprocessors in "
                                             << order << " order, " << difference;
    }
  }
  return ::testing::AssertionSuccess();
}

} // namespace voltaic::testing
