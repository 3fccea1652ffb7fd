#include "compiler/target/cuda/Rewrite.h"

#include "compiler/schedule/Regions.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// The terms of a group with its prologue, or its inputs with its epilogue.
struct ReadList {
  vt::GroupOp group;
  bool isTerm;

  MutableOperandRange tensors() {
    return isTerm ? group.getTermsMutable() : group.getInputsMutable();
  }
  Block &block() { return (isTerm ? group.getPrologue() : group.getEpilogue()).front(); }
  SmallVector<Attribute> accesses() {
    return llvm::to_vector(isTerm ? group.getTermLoops() : group.getInputLoops());
  }
  void setAccesses(ArrayRef<Attribute> accesses) {
    auto list = ArrayAttr::get(group.getContext(), accesses);
    isTerm ? group.setTermLoopsAttr(list) : group.setInputLoopsAttr(list);
  }
  /// In an epilogue, the reduced value comes before the inputs.
  BlockArgument argument(size_t index) {
    return block().getArguments().take_back(tensors().size())[index];
  }
};

/// Replaces `group` by one with the results `kept`, followed by one of type `added` if there is
/// one.
vt::GroupOp replaceResults(vt::GroupOp group, ArrayRef<OpResult> kept, Type added = {}) {
  SmallVector<Type> types;
  SmallVector<Value> scalars;
  SmallVector<Attribute> loops;
  for (OpResult result : kept) {
    types.push_back(result.getType());
    scalars.push_back(scalarOf(result));
    loops.push_back(group.getResultLoops()[result.getResultNumber()]);
  }
  if (added)
    types.push_back(added);
  OpBuilder builder(group);
  auto fresh = cast<vt::GroupOp>(builder.insert(Operation::create(
      group.getLoc(), group->getName(), types, group.getOperands(),
      group->getDiscardableAttrDictionary(), group->getPropertiesStorage(), {}, 2)));
  fresh.getPrologue().takeBody(group.getPrologue());
  fresh.getEpilogue().takeBody(group.getEpilogue());
  fresh.getEpilogue().front().getTerminator()->setOperands(scalars);
  fresh.setResultLoopsAttr(builder.getArrayAttr(loops));
  for (auto [before, after] : llvm::zip(kept, fresh.getResults()))
    Value(before).replaceAllUsesWith(after);
  group.erase();
  return fresh;
}

} // namespace

bool canChangeReads(vt::GroupOp group, bool isTerm) {
  auto isGather = [](Attribute access) {
    auto map = dyn_cast<AffineMapAttr>(access);
    return map && map.getValue().getNumSymbols() > 0;
  };
  return (schedule::canJoinRegion(group) || (isTerm && group.sumsInChains())) &&
         llvm::none_of(ReadList{group, isTerm}.accesses(), isGather);
}

Value addRead(vt::GroupOp group, bool isTerm, Value tensor, const vt::Indices &indices) {
  ReadList list{group, isTerm};
  Builder builder(group);
  SmallVector<int64_t> sizes = isTerm ? group.getLoopSizes() : llvm::to_vector(group.getSizes());
  vt::Loops loops = vt::loopsOf(indices, vt::shapeOf(tensor), sizes);
  Attribute access = builder.getDenseI64ArrayAttr(loops);
  if (!vt::Access{tensor, indices, loops}.isPlain())
    access = AffineMapAttr::get(AffineMap::get(sizes.size(), 0, indices, group.getContext()));
  SmallVector<Attribute> accesses = list.accesses();
  for (auto [index, known] : llvm::enumerate(accesses))
    if (known == access && list.tensors()[index].get() == tensor)
      return list.argument(index);
  accesses.push_back(access);
  list.setAccesses(accesses);
  list.tensors().append(tensor);
  return list.block().addArgument(vt::elementOf(tensor), tensor.getLoc());
}

Value addResult(vt::GroupOp group, Value scalar, Type type, const vt::Loops &loops) {
  group = replaceResults(group, llvm::to_vector(group->getResults()), type);
  Operation *yield = group.getEpilogue().front().getTerminator();
  yield->insertOperands(yield->getNumOperands(), scalar);
  Builder builder(group);
  SmallVector<Attribute> all = llvm::to_vector(group.getResultLoops());
  all.push_back(builder.getDenseI64ArrayAttr(loops));
  group.setResultLoopsAttr(builder.getArrayAttr(all));
  return group.getResults().back();
}

Value scalarOf(Value result) {
  return result.getDefiningOp<vt::GroupOp>().getEpilogue().front().getTerminator()->getOperand(
      cast<OpResult>(result).getResultNumber());
}

void pruneReads(vt::GroupOp group) {
  for (bool isTerm : {true, false}) {
    if ((isTerm && !group.reduces()) || !canChangeReads(group, isTerm))
      continue;
    ReadList list{group, isTerm};
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(list.block())))
      if (op.getNumResults() > 0 && op.use_empty())
        op.erase();
    SmallVector<Attribute> accesses = list.accesses();
    for (size_t index : llvm::reverse(llvm::seq(accesses.size())))
      if (BlockArgument argument = list.argument(index); argument.use_empty()) {
        list.block().eraseArgument(argument.getArgNumber());
        list.tensors().erase(index);
        accesses.erase(accesses.begin() + index);
      }
    list.setAccesses(accesses);
  }
}

vt::GroupOp prune(vt::GroupOp group) {
  if (group->use_empty()) {
    group.erase();
    return nullptr;
  }
  auto used = llvm::filter_to_vector(group->getResults(),
                                     [](OpResult result) { return !result.use_empty(); });
  if (used.size() < group.getNumResults())
    group = replaceResults(group, used);
  pruneReads(group);
  return group;
}

} // namespace voltaic::cuda
