#include "compiler/schedule/Passes.h"

#include "compiler/schedule/Sparse.h"
#include "compiler/schedule/TargetPass.h"

#include <mlir/Dialect/Math/IR/Math.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

struct RecomputePass : TargetPass<RecomputePass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RecomputePass)
  StringRef getArgument() const override { return "vt-recompute"; }
  StringRef getDescription() const override {
    return "Repeat cheap ops where that saves storing their results";
  }
  void run(const Target &target) { recompute(getOperation(), target); }
};

struct FusePass : PassWrapper<FusePass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(FusePass)
  StringRef getArgument() const override { return "vt-fuse"; }
  StringRef getDescription() const override { return "Gather ops into groups, one per kernel"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<math::MathDialect>();
  }
  void runOnOperation() override {
    if (failed(fuse(getOperation())))
      signalPassFailure();
  }
};

struct SparsePass : PassWrapper<SparsePass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SparsePass)
  StringRef getArgument() const override { return "vt-skip-zeros"; }
  StringRef getDescription() const override { return "Pack the pruned weights of contractions"; }
  void runOnOperation() override { skipZeros(getOperation()); }
};

struct EvictPass : PassWrapper<EvictPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EvictPass)
  StringRef getArgument() const override { return "vt-evict"; }
  StringRef getDescription() const override {
    return "Run kernels again to lower the peak of memory";
  }
  void runOnOperation() override { evict(getOperation()); }
};

struct HoistPass : PassWrapper<HoistPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(HoistPass)
  StringRef getArgument() const override { return "vt-hoist"; }
  StringRef getDescription() const override { return "Move unchanging kernels out of scans"; }
  void runOnOperation() override { hoistInvariants(getOperation()); }
};

struct LayoutPass : TargetPass<LayoutPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LayoutPass)
  StringRef getArgument() const override { return "vt-choose-layouts"; }
  StringRef getDescription() const override { return "Pick vector loops and tensor layouts"; }
  void run(const Target &target) {
    chooseLayouts(getOperation(), target);
    llvm::for_each(getOperation().getOps<func::FuncOp>(), foldWeightCopies);
  }
};

struct SchedulePass : PassWrapper<SchedulePass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SchedulePass)
  StringRef getArgument() const override { return "vt-schedule"; }
  StringRef getDescription() const override {
    return "Order groups so that state updates in place";
  }
  void runOnOperation() override { schedule(getOperation()); }
};

struct MemoryPass : PassWrapper<MemoryPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(MemoryPass)
  StringRef getArgument() const override { return "vt-plan-memory"; }
  StringRef getDescription() const override { return "Give every tensor a fixed offset"; }
  void runOnOperation() override { planMemory(getOperation()); }
};

} // namespace

void addPlanningPasses(OpPassManager &passes, const Target &target) {
  passes.addPass(RecomputePass::create(target));
  passes.addNestedPass<func::FuncOp>(std::make_unique<FusePass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<EvictPass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<SparsePass>());
  passes.addPass(LayoutPass::create(target));
  passes.addNestedPass<func::FuncOp>(std::make_unique<HoistPass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<SchedulePass>());
  passes.addPass(std::make_unique<MemoryPass>());
}

void addGroupingPasses(OpPassManager &passes) {
  passes.addNestedPass<func::FuncOp>(std::make_unique<FusePass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<EvictPass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<HoistPass>());
  passes.addNestedPass<func::FuncOp>(std::make_unique<SchedulePass>());
}

void registerPasses() {
  PassRegistration<RecomputePass>();
  PassRegistration<FusePass>();
  PassRegistration<SparsePass>();
  PassRegistration<EvictPass>();
  PassRegistration<LayoutPass>();
  PassRegistration<HoistPass>();
  PassRegistration<SchedulePass>();
  PassRegistration<MemoryPass>();
}

} // namespace voltaic::schedule
