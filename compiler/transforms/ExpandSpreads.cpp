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

/// Builds a window that stays inside `x`. It moves above the elementwise ops that only it uses, so
/// that their results need not exist in memory.
Value windowInside(GraphBuilder &builder, Value x, ArrayRef<int64_t> shape,
                   ArrayRef<AffineExpr> indices, int depth = 0) {
  constexpr int kMaxDepth = 16;
  if (std::optional<reference::Scalar> splat = reference::matchSplat(x))
    return reference::createSplat(builder, *splat, shape);
  auto each = x.getDefiningOp<ElementwiseOp>();
  if (!each || !x.hasOneUse() || depth == kMaxDepth)
    return builder.window(x, shape, indices);
  auto operands = llvm::map_to_vector(each->getOperands(), [&](Value operand) {
    return windowInside(builder, operand, shape, indices, depth + 1);
  });
  return withOperands(builder, each, operands);
}

Value expand(SpreadOp op) {
  GraphBuilder builder(op);
  Value x = op.getInput();
  auto [indices, remainders] =
      Inverse(op.getMap().getResults(), shapeOf(x), shapeOf(op), op.getContext());
  if (remainders.empty() && staysInside(indices, shapeOf(op), shapeOf(x)))
    return windowInside(builder, x, shapeOf(op), indices);
  // Along an axis of size 1, any index but 0 reads zero.
  Shape shape(shapeOf(x));
  shape.append(remainders.size(), 1);
  llvm::append_range(indices, remainders);
  return builder.window(builder.reshape(x, shape), shapeOf(op), indices);
}

struct ExpandSpreadsPass : impl::ExpandSpreadsPassBase<ExpandSpreadsPass> {
  LogicalResult runOnGraph(Block &graph) override {
    LogicalResult result = forEachBlock(graph, [](Block &block) {
      if (failed(requireDifferentiated(block)))
        return failure();
      for (SpreadOp op : block.getOps<SpreadOp>())
        op.replaceAllUsesWith(expand(op));
      return success();
    });
    eraseDeadOps(graph);
    return result;
  }
};

} // namespace

} // namespace voltaic::vt
