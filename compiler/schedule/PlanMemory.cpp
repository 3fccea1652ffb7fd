// Gives every tensor a fixed offset: state in one block, temporaries in a reused arena.
#include "compiler/schedule/Arena.h"
#include "compiler/schedule/Liveness.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_PLANMEMORYPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// Gives each item in the body of `scan` the panel stride of the sequence in which it lies.
void placeInSequences(vt::ScanOp scan) {
  auto inherit = [](Value inside, Value outside) {
    RankedTensorType type = vt::typeOf(inside);
    auto panels = dyn_cast_if_present<vt::PanelsAttr>(type.getEncoding());
    int64_t stride = storageOf(vt::typeOf(outside)).panelStride;
    if (panels && stride != storageOf(type).panelStride)
      inside.setType(type.cloneWithEncoding(
          vt::PanelsAttr::get(type.getContext(), panels.getAxis(), panels.getWidth(), stride)));
  };
  for (auto [argument, operand] :
       llvm::zip_equal(scan.getBody().getArguments(), scan.getOperands()))
    inherit(argument, operand);
  for (auto [yielded, result] : llvm::zip_equal(scan.getYield()->getOperands(), scan.getResults()))
    inherit(yielded, result);
}

/// Places the temporaries of `block`, and returns the size of the arena that they need.
int64_t planArena(Block &block) {
  Liveness liveness(block);
  Arena arena;
  Builder builder(block.getParentOp());
  for (Operation &op : block) {
    if (!isa<vt::GroupOp, vt::ScanOp>(op))
      continue;
    auto offsets = llvm::map_to_vector(op.getResults(), [&](Value result) {
      bool isTemporary = aliasRootOf(result) == result && !liveness.isLiveOut(result);
      return isTemporary ? arena.allocate(storageOf(vt::typeOf(result)).bytes) : vt::kElsewhere;
    });
    int64_t workspaceBytes = 0;
    if (auto scan = dyn_cast<vt::ScanOp>(op)) {
      placeInSequences(scan);
      workspaceBytes = std::max(planArena(scan.getBody().front()), kCacheLineBytes);
      scan->setDiscardableAttr(vt::kArenaBytesAttr, builder.getI64IntegerAttr(workspaceBytes));
    } else {
      workspaceBytes = cast<vt::GroupOp>(op).getSplitKBytes();
    }
    int64_t workspace = workspaceBytes > 0 ? arena.allocate(workspaceBytes) : vt::kElsewhere;
    op.setDiscardableAttr(
        vt::kPlacementAttr,
        builder.getAttr<vt::PlacementAttr>(builder.getDenseI64ArrayAttr(offsets), workspace));
    arena.release(workspace);
    for (Value dead : liveness.killedBy(op))
      arena.release(arenaOffsetOf(dead));
  }
  return arena.peak();
}

struct PlanMemoryPass : impl::PlanMemoryPassBase<PlanMemoryPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    Builder builder(module.getContext());
    int64_t stateBytes = 0;
    for (vt::StateOp state : module.getOps<vt::StateOp>()) {
      state->setDiscardableAttr(vt::kOffsetAttr, builder.getI64IntegerAttr(stateBytes));
      stateBytes += storageOf(cast<RankedTensorType>(state.getType())).bytes;
    }
    int64_t arenaBytes = 0;
    for (func::FuncOp function : module.getOps<func::FuncOp>()) {
      int64_t own = planArena(function.front());
      function->setDiscardableAttr(vt::kArenaBytesAttr, builder.getI64IntegerAttr(own));
      arenaBytes = std::max(arenaBytes, own);
    }
    module->setDiscardableAttr(vt::kStateBytesAttr, builder.getI64IntegerAttr(stateBytes));
    module->setDiscardableAttr(vt::kArenaBytesAttr, builder.getI64IntegerAttr(arenaBytes));
  }
};

} // namespace

} // namespace voltaic::schedule
