// Gives every tensor a fixed offset: state in one block, temporaries in a reused arena.
#include "compiler/plan/Passes.h"
#include "compiler/plan/Ports.h"
#include "compiler/plan/Storage.h"

#include <map>

using namespace mlir;

namespace voltaic::plan {
namespace {

/// First fit, which tends to reuse memory that is still in cache.
class Arena {
public:
  int64_t allocate(int64_t bytes) {
    int64_t offset = 0;
    for (auto [start, end] : occupied) {
      if (start - offset >= bytes)
        break;
      offset = end;
    }
    occupied[offset] = offset + bytes;
    peak = std::max(peak, offset + bytes);
    return offset;
  }

  void release(int64_t offset) { occupied.erase(offset); }
  int64_t bytes() const { return peak; }

private:
  std::map<int64_t, int64_t> occupied;
  int64_t peak = 0;
};

int64_t planArena(func::FuncOp function) {
  DenseMap<Value, Operation *> lastUse;
  for (Operation &op : function.front()) {
    for (Value operand : op.getOperands())
      lastUse[ownerOf(operand)] = &op;
    for (Value result : op.getResults())
      lastUse[result] = &op;
  }

  Arena arena;
  DenseMap<Value, int64_t> live;
  for (vt::GroupOp group : function.getOps<vt::GroupOp>()) {
    SmallVector<int64_t> offsets;
    for (Value result : group.getResults()) {
      if (isa<func::ReturnOp>(lastUse.at(result)))
        offsets.push_back(kReturned);
      else
        offsets.push_back(live[result] = arena.allocate(storageOf(vt::typeOf(result)).bytes));
    }
    group->setDiscardableAttr(kOffsetsAttr, DenseI64ArrayAttr::get(group.getContext(), offsets));
    for (Value tensor : llvm::concat<Value>(group.getOperands(), group.getResults())) {
      auto found = live.find(ownerOf(tensor));
      if (found != live.end() && lastUse.at(found->first) == group) {
        arena.release(found->second);
        live.erase(found);
      }
    }
  }
  return arena.bytes();
}

} // namespace

void planMemory(ModuleOp module) {
  Builder builder(module.getContext());
  int64_t stateBytes = 0;
  for (vt::StateOp state : module.getOps<vt::StateOp>()) {
    state->setDiscardableAttr(kOffsetAttr, builder.getI64IntegerAttr(stateBytes));
    stateBytes += storageOf(cast<RankedTensorType>(state.getType())).bytes;
  }
  int64_t arenaBytes = 0;
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    arenaBytes = std::max(arenaBytes, planArena(function));
  module->setDiscardableAttr(kStateBytesAttr, builder.getI64IntegerAttr(stateBytes));
  module->setDiscardableAttr(kArenaBytesAttr, builder.getI64IntegerAttr(arenaBytes));
}

} // namespace voltaic::plan
