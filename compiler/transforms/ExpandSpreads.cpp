// Turns each spread into a window, so that kernels only ever compute where to read.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Indices.h"
#include "compiler/math/Scalar.h"
#include "compiler/transforms/Passes.h"
#include "compiler/transforms/Rewrites.h"

using namespace mlir;

namespace voltaic::vt {

#define GEN_PASS_DEF_EXPANDSPREADSPASS
#include "compiler/transforms/Passes.h.inc"

namespace {

Value expand(SpreadOp op) {
  GraphBuilder builder(op);
  Value x = op.getInput();
  auto [indices, remainders] =
      Inverse(op.getMap().getResults(), shapeOf(x), shapeOf(op), op.getContext());
  if (Value pieces = remainders.empty() ? splitPhases(op, indices) : Value())
    return pieces;
  if (remainders.empty() && staysInside(indices, shapeOf(op), shapeOf(x)))
    return sinkWindow(builder, x, shapeOf(op), indices);
  // Along an axis of size 1, any index but 0 reads zero.
  Shape shape(shapeOf(x));
  shape.append(remainders.size(), 1);
  llvm::append_range(indices, remainders);
  return builder.window(builder.reshape(x, shape), shapeOf(op), indices);
}

bool isWindowOfSplat(Value x) {
  auto window = x.getDefiningOp<WindowOp>();
  return window && reference::matchSplat(window.getInput());
}

/// If `op` pads with a constant and is only sliced, as by the taps of pooling, each slice reads the
/// tensor without its padding.
void sliceBeforePadding(SelectOp op) {
  auto isSlice = [&](Operation *user) {
    auto window = dyn_cast<WindowOp>(user);
    return window && staysInside(window.getMap().getResults(), shapeOf(window), shapeOf(op)) &&
           typeOf(window).getNumElements() <= typeOf(op).getNumElements();
  };
  if (!isWindowOfSplat(op.getMask()) || !op.getChosen().getDefiningOp<WindowOp>() ||
      !reference::matchSplat(op.getOther()) || !llvm::all_of(op->getUsers(), isSlice))
    return;
  for (Operation *user : op->getUsers()) {
    auto slice = cast<WindowOp>(user);
    GraphBuilder builder(slice);
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return sinkWindow(builder, operand, shapeOf(slice), slice.getMap().getResults());
    });
    slice.replaceAllUsesWith(builder.apply(Elementwise::Select, operands));
  }
}

struct ExpandSpreadsPass : impl::ExpandSpreadsPassBase<ExpandSpreadsPass> {
  LogicalResult runOnGraph(Block &graph) override {
    LogicalResult result = forEachBlock(graph, [](Block &block) {
      if (failed(requireDifferentiated(block)))
        return failure();
      for (SpreadOp op : block.getOps<SpreadOp>())
        if (!gatherOverlaps(op) && !skipUnreachedPixels(op))
          op.replaceAllUsesWith(expand(op));
      eraseDeadOps(block);
      for (SelectOp op : llvm::to_vector(block.getOps<SelectOp>()))
        sliceBeforePadding(op);
      // The mask of a padding follows from the indices, and needs no tensor of its size.
      for (WindowOp op : block.getOps<WindowOp>())
        if (isWindowOfSplat(op)) {
          GraphBuilder builder(op);
          op.replaceAllUsesWith(
              sinkWindow(builder, op.getInput(), shapeOf(op), op.getMap().getResults()));
        }
      return success();
    });
    eraseDeadOps(graph);
    return result;
  }
};

} // namespace

} // namespace voltaic::vt
