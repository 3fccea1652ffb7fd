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
    if (!panels || stride == storageOf(type).panelStride)
      return;
    type = type.cloneWithEncoding(
        vt::PanelsAttr::get(type.getContext(), panels.getAxis(), panels.getWidth(), stride));
    for (Value same = vt::producedAs(inside); same; same = vt::yieldedAs(same))
      same.setType(type);
    inside.setType(type);
  };
  for (auto [argument, operand] :
       llvm::zip_equal(scan.getBody().getArguments(), scan.getOperands()))
    inherit(argument, operand);
  for (auto [yielded, result] : llvm::zip_equal(scan.getYield()->getOperands(), scan.getResults()))
    inherit(yielded, result);
}

/// The memory in which a carried sum keeps its totals and its open chain from tile to tile.
int64_t carriedBytesOf(vt::GroupOp group) {
  if (group.getSplitKBytes() > 0)
    return group.getSplitKBytes();
  SmallVector<int64_t> sizes = vt::tileSizesOf(group);
  sizes.truncate(group.getSizes().size());
  if (group.getVectorLoop() != vt::kNoLoop)
    sizes[group.getVectorLoop()] = llvm::alignTo(sizes[group.getVectorLoop()], vt::kBlockOutputs);
  int64_t bytes = ShapedType::getNumElements(sizes) * vt::kAccumulatorBytes;
  return llvm::alignTo(vt::leavesChainsOpen(group) ? 2 * bytes : bytes, kCacheLineBytes);
}

/// Places the temporaries of `block`, and returns the size of the arena that they need.
int64_t planArena(Block &block) {
  Liveness liveness(block);
  Arena arena;
  Builder builder(block.getParentOp());
  DenseMap<Operation *, int64_t> carried;
  for (vt::GroupOp group : block.getOps<vt::GroupOp>())
    if (vt::isCarried(group))
      carried[group] = arena.allocate(carriedBytesOf(group));
  for (Operation &op : block) {
    if (!isa<vt::GroupOp, vt::ScanOp, vt::RegionOp>(op))
      continue;
    auto offsets = llvm::map_to_vector(op.getResults(), [&](Value result) {
      bool isTemporary = aliasRootOf(result) == result && !liveness.isLiveOut(result);
      return isTemporary ? arena.allocate(storageOf(vt::storedTypeOf(result)).bytes)
                         : vt::kElsewhere;
    });
    int64_t workspaceBytes = 0;
    if (auto group = dyn_cast<vt::GroupOp>(op)) {
      workspaceBytes = carried.contains(group) ? 0 : group.getSplitKBytes();
    } else {
      if (auto scan = dyn_cast<vt::ScanOp>(op))
        placeInSequences(scan);
      int64_t inside = std::max(planArena(op.getRegion(0).front()), kCacheLineBytes);
      op.setDiscardableAttr(vt::kArenaBytesAttr, builder.getI64IntegerAttr(inside));
      // A region that is a kernel of its own has its arena in each worker's scratch memory.
      auto region = dyn_cast<vt::RegionOp>(op);
      workspaceBytes = region && region.isParallel() && !vt::kernelRegionOf(region) ? 0 : inside;
    }
    int64_t workspace = workspaceBytes > 0 ? arena.allocate(workspaceBytes) : vt::kElsewhere;
    op.setDiscardableAttr(vt::kPlacementAttr,
                          builder.getAttr<vt::PlacementAttr>(builder.getDenseI64ArrayAttr(offsets),
                                                             carried.lookup_or(&op, workspace)));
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
