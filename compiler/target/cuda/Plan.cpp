// From an optimized graph to the GPU's plan, which `--emit gpu-schedule` prints.
#include "compiler/schedule/Passes.h"
#include "compiler/target/cuda/Emit.h"
#include "compiler/target/cuda/Policy.h"

#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace voltaic::cuda {

LogicalResult plan(ModuleOp module, const GpuTarget &gpu) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    vectorizeScans(function, gpu);
  PassManager passes(module.getContext());
  passes.addNestedPass<func::FuncOp>(schedule::createSinkMasksPass());
  schedule::addGroupingPasses(passes);
  passes.addNestedPass<func::FuncOp>(schedule::createLiftScansPass());
  if (failed(passes.run(module)))
    return failure();

  for (func::FuncOp function : module.getOps<func::FuncOp>()) {
    SmallVector<Block *> blocks{&function.front()};
    function.walk([&](vt::ScanOp scan) { blocks.push_back(&scan.getBody().front()); });
    for (Block *block : blocks)
      removeCopies(*block);
    inlineProducers(function, gpu);
    for (Block *block : blocks) {
      const schedule::RegionFormer former(*block);
      tileScans(*block, former, gpu);
      takeInPieces(*block, former, gpu);
      fuseRows(*block, former, gpu);
    }
  }
  return verify(module);
}

} // namespace voltaic::cuda
