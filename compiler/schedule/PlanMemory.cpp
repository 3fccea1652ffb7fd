// Gives every tensor a fixed offset: state in one block, temporaries in a reused arena.
#include "compiler/schedule/Arena.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// Tells the body of `scan` how far apart the panels are in the tensors that its ports lie in.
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

int64_t planArena(Block &block) {
  DenseMap<Value, Operation *> lastUse;
  for (Operation &op : block)
    for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults()))
      lastUse[ownerOf(tensor)] = &op;

  Arena arena;
  DenseMap<Value, int64_t> live;
  for (Operation &op : block) {
    if (!isa<vt::GroupOp, vt::ScanOp>(op))
      continue;
    SmallVector<int64_t> offsets;
    for (Value result : op.getResults()) {
      if (ownerOf(result) != result || lastUse.at(result) == block.getTerminator())
        offsets.push_back(vt::kElsewhere);
      else
        offsets.push_back(live[result] = arena.allocate(storageOf(vt::typeOf(result)).bytes));
    }
    if (auto scan = dyn_cast<vt::ScanOp>(op)) {
      placeInSequences(scan);
      int64_t bodyBytes = std::max(planArena(scan.getBody().front()), kCacheLineBytes);
      scan->setDiscardableAttr(vt::kArenaBytesAttr, Builder(scan).getI64IntegerAttr(bodyBytes));
      offsets.push_back(arena.allocate(bodyBytes));
      arena.release(offsets.back());
    }
    if (auto bytes = op.getAttrOfType<IntegerAttr>(vt::kChainBytesAttr)) {
      offsets.push_back(arena.allocate(bytes.getInt()));
      arena.release(offsets.back());
    }
    op.setDiscardableAttr(vt::kOffsetsAttr, DenseI64ArrayAttr::get(op.getContext(), offsets));
    for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults())) {
      auto found = live.find(ownerOf(tensor));
      if (found != live.end() && lastUse.at(found->first) == &op) {
        arena.release(found->second);
        live.erase(found);
      }
    }
  }
  return arena.peak();
}

} // namespace

void planMemory(ModuleOp module) {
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

} // namespace voltaic::schedule
