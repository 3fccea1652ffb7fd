// Runs generated CUDA on the stand-in driver, through the real runtime.
#include "test/compiler/support/OnGpu.h"

#include "compiler/pipeline/Compile.h"
#include "compiler/target/cpu/Machine.h"
#include "test/compiler/support/Harness.h"

#include <cstdlib>

namespace voltaic::testing {

cuda::GpuTarget tinyGpu() {
  cuda::GpuTarget gpu = cuda::GpuTarget::typicalOf(pipeline::kDefaultCudaArchitecture);
  gpu.multiprocessors = 1;
  gpu.threads = 512;
  gpu.cacheBytes = 64 << 10;
  gpu.dramBytesInSecond /= 24;
  gpu.regionBytes = 18 << 10;
  gpu.maxTemporaryBytes = 16 << 10;
  return gpu;
}

::testing::AssertionResult deviceGivesBits(mlir::ModuleOp module,
                                           llvm::ArrayRef<reference::Tensor> arguments,
                                           llvm::ArrayRef<reference::Tensor> expected,
                                           Coverage coverage) {
  std::vector<cuda::GpuTarget> gpus{cuda::GpuTarget::typicalOf(pipeline::kDefaultCudaArchitecture)};
  if (coverage == Coverage::Every)
    gpus.push_back(tinyGpu());
  else if (coverage == Coverage::Some && pipeline::hashGraph(module).back() % 2 == 0)
    gpus.front() = tinyGpu();

  for (const cuda::GpuTarget &gpu : gpus) {
    auto compiled =
        pipeline::compileVariants(module, {}, llvm::cantFail(cpu::selectTargets("native")), gpu);
    if (!compiled)
      return ::testing::AssertionFailure() << llvm::toString(compiled.takeError());
    auto artifact = rt::Artifact::fromBytes(compiled->sharedObject, "test");
    for (const char *order : {"ascending", "descending", "shuffle"}) {
      setenv("VOLTAIC_STANDIN_ORDER", order, /*overwrite=*/1);
      std::string difference =
          findDifference(artifact, module, arguments, expected, schema::Device::Cuda, 1);
      if (!difference.empty())
        return ::testing::AssertionFailure() << gpu.multiprocessors << " multiprocessors in "
                                             << order << " order, " << difference;
    }
  }
  return ::testing::AssertionSuccess();
}

} // namespace voltaic::testing
