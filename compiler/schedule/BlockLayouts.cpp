#include "compiler/schedule/BlockLayouts.h"

#include "compiler/schedule/Ports.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

void setTypeThroughScans(Value tensor, RankedTensorType type) {
  tensor.setType(type);
  for (OpOperand &use : tensor.getUses())
    if (auto scan = dyn_cast<vt::ScanOp>(use.getOwner()))
      setTypeThroughScans(scan.getBody().getArgument(use.getOperandNumber()), type);
}

/// Gives a factor panels along its last axis that the other lacks. A quantizer takes its lines in
/// row-major order, so with `onlyIfAligned` the vectors must never span two rows of them.
void cutIntoPanels(vt::GroupOp product, size_t position, bool onlyIfAligned, const Target &target) {
  const SmallVector<vt::Access> accesses = product.getAccesses();
  const vt::Access &factor = accesses[position];
  const vt::BlocksAttr blocks = vt::blocksOf(factor.tensor);
  auto own = llvm::filter_to_vector(llvm::seq(vt::rankOf(factor.tensor)), [&](int64_t axis) {
    return factor.loops[axis] != vt::kNoLoop &&
           !accesses[1 - position].runsAlong(factor.loops[axis]);
  });
  if (own.empty() || blocks.getWidth() != 0)
    return;
  const int64_t size = vt::shapeOf(factor.tensor)[own.back()];
  if (onlyIfAligned && own.size() > 1 && size % target.lanes != 0)
    return;
  Value tensor = factor.tensor;
  while (Value outside = capturedAs(tensor))
    tensor = outside;
  setTypeThroughScans(tensor, vt::typeOf(tensor).cloneWithEncoding(vt::BlocksAttr::get(
                                  product.getContext(), blocks.getAxes(), blocks.getNarrow(),
                                  own.back(), target.panelWidthFor(size))));
}

} // namespace

vt::Loops termLoopsOf(Value blocks, ArrayRef<int64_t> loops) {
  vt::Loops terms;
  for (int64_t axis : vt::blocksOf(blocks).getAxes())
    if (loops[axis] != vt::kNoLoop)
      terms.push_back(loops[axis]);
  return terms;
}

SmallVector<vt::Loops, 2> directionsOf(vt::GroupOp quantizer) {
  SmallVector<vt::Loops, 2> directions;
  for (const vt::Access &access : quantizer.getAccesses())
    if (vt::blocksOf(access.tensor))
      if (vt::Loops terms = termLoopsOf(access.tensor, access.loops);
          !llvm::is_contained(directions, terms))
        directions.push_back(std::move(terms));
  return directions;
}

int64_t panelLoopOf(const vt::Access &access) {
  const int64_t axis = vt::blocksOf(access.tensor).getPanelAxis();
  return axis < 0 ? vt::kNoLoop : access.loops[axis];
}

vt::Loops vectorLoopsOfFactors(vt::GroupOp product) {
  const SmallVector<vt::Access> accesses = product.getAccesses();
  vt::Loops loops;
  for (int64_t loop : llvm::seq(std::ssize(product.getSizes())))
    if (llvm::all_of(ArrayRef(accesses).take_front(2), [&](const vt::Access &factor) {
          return !factor.runsAlong(loop) || panelLoopOf(factor) == loop;
        }))
      loops.push_back(loop);
  return loops;
}

void layOutBlocks(func::FuncOp function, const Target &target) {
  for (bool onlyIfAligned : {true, false})
    function.walk([&](vt::GroupOp group) {
      if (group.multipliesInt8())
        for (size_t factor : {1, 0})
          if (onlyIfAligned || vectorLoopsOfFactors(group).empty())
            cutIntoPanels(group, factor, onlyIfAligned, target);
    });
}

} // namespace voltaic::schedule
