// Keeps the padding of a short batch out of every result.
#include "compiler/analysis/Interactions.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

namespace voltaic::vt {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

namespace {

LogicalResult reportInteraction(const Cause &found) {
  return mlir::emitError(found.place) << "this " << found.how << ", so the batch cannot be padded";
}

struct CheckRows : GraphPass<CheckRows> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CheckRows)
  static constexpr llvm::StringLiteral kName = "vt-check-rows";
  static constexpr llvm::StringLiteral kSummary = "Rejects graphs whose batch rows interact";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    auto found = findForwardInteraction(llvm::cast<mlir::func::FuncOp>(graph.getParentOp()));
    return found ? reportInteraction(*found) : mlir::success();
  }
};

/// The number of real indices along an axis of `size` that holds the rows.
Value liveIndices(GraphBuilder &builder, const Rows &rows, int64_t size) {
  Value live = liveAt(builder, rows);
  if (size == rows.count)
    return live;
  Value perRow = builder.intConstant(static_cast<int32_t>(size / rows.count));
  return builder.apply(Elementwise::Mul, {live, perRow});
}

void bound(GraphBuilder &builder, ReduceOp op, const Rows &rows) {
  Value input = op.getInput();
  Value live = liveIndices(builder, rows, shapeOf(input)[rows.axis]);
  if (isAny(op))
    return op.getInputMutable().set(zeroBeyond(builder, input, rows.axis, live));

  // `live` bounds the first summed axis, so the batch moves there, ahead of the axes it passes.
  int64_t first = op.getAxes().front();
  Shape axes{first};
  for (int64_t axis : op.getAxes())
    if (axis != rows.axis)
      axes.push_back(axis < rows.axis ? axis + 1 : axis);
  op.getInputMutable().set(builder.transpose(input, movingAxis(rankOf(input), rows.axis, first)));
  op.setAxes(axes);
  op.setKind(Reduction::SumChains);
  op.getLiveMutable().assign(live);
}

void bound(GraphBuilder &builder, ContractOp op, const Rows &rows) {
  Shape sizes = op.getLoopSizes();
  Shape renamed = mlir::invertPermutationVector(movingAxis(sizes.size(), rows.axis, rankOf(op)));
  auto rename = [&](llvm::ArrayRef<int64_t> loops) {
    return llvm::map_to_vector(loops, [&](int64_t loop) { return renamed[loop]; });
  };
  op.setLhsLoops(rename(op.getLhsLoops()));
  op.setRhsLoops(rename(op.getRhsLoops()));
  op.getLiveMutable().assign(liveIndices(builder, rows, sizes[rows.axis]));
}

void bound(GraphBuilder &builder, ScatterAddOp op, const Rows &rows) {
  op.getLiveMutable().assign(liveIndices(builder, rows, shapeOf(op.getIds())[rows.axis]));
  for (mlir::OpOperand &operand : op->getOpOperands().take_front(2))
    operand.set(builder.transpose(
        operand.get(), movingAxis(rankOf(operand.get()), rows.axis, op.getSharedAttr().getInt())));
}

LogicalResult boundSums(mlir::Block &block, const BatchAnalysis &batch) {
  if (failed(requireDifferentiated(block)))
    return mlir::failure();
  for (Operation &op : block) {
    if (auto conflict = batch.conflictAt(&op))
      return reportInteraction({op.getLoc(), *conflict});
    if (auto rows = batch.unboundedRows(&op)) {
      GraphBuilder builder(op.getLoc(), &op);
      llvm::TypeSwitch<Operation *>(&op).Case<ReduceOp, ContractOp, ScatterAddOp>(
          [&](auto sum) { bound(builder, sum, *rows); });
    }
  }
  for (BatchOp marker : block.getOps<BatchOp>())
    marker.replaceAllUsesWith(marker.getInput());
  return mlir::success();
}

struct BoundBatchSums : GraphPass<BoundBatchSums> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BoundBatchSums)
  static constexpr llvm::StringLiteral kName = "vt-bound-batch-sums";
  static constexpr llvm::StringLiteral kSummary = "Stops each sum over the batch at the live rows";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    eraseDeadOps(graph);
    BatchAnalysis batch(graph);
    LogicalResult result =
        forEachBlock(graph, [&](mlir::Block &block) { return boundSums(block, batch); });
    eraseDeadOps(graph);
    return result;
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createCheckRowsPass() { return std::make_unique<CheckRows>(); }

std::unique_ptr<mlir::Pass> createBoundBatchSumsPass() {
  return std::make_unique<BoundBatchSums>();
}

} // namespace voltaic::vt
