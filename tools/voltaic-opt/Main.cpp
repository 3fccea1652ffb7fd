// Runs any of the compiler's passes on MLIR text.
#include "compiler/autograd/Passes.h"
#include "compiler/ir/Ops.h"
#include "compiler/schedule/Passes.h"
#include "compiler/target/cpu/Emit.h"
#include "compiler/tiling/Passes.h"
#include "compiler/transforms/Passes.h"

#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

int main(int argc, char **argv) {
  mlir::registerCSEPass();
  mlir::registerCanonicalizerPass();
  voltaic::vt::registerDifferentiationPasses();
  voltaic::vt::registerOptimizationPasses();
  voltaic::tiling::registerTilingPasses();
  voltaic::schedule::registerSchedulePasses();
  voltaic::cpu::registerCpuPasses();

  mlir::DialectRegistry registry;
  registry.insert<voltaic::vt::VtDialect, mlir::func::FuncDialect>();
  voltaic::cpu::registerDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "Voltaic's passes\n", registry));
}
