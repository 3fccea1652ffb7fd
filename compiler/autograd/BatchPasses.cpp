// Keeps the padding of a short batch out of every result.
#include "compiler/autograd/BatchAnalysis.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

namespace voltaic::vt {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

namespace {

LogicalResult reportInteraction(Operation *op, llvm::StringRef how) {
  return mlir::emitError(op->getLoc())
         << "this " << how << "; models whose rows interact are not supported yet";
}

bool isAny(Operation *op) {
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  return reduce && reduce.getKind() == Reduction::Any;
}

llvm::DenseSet<Operation *> findNeededOps(mlir::Block &graph) {
  llvm::DenseSet<Operation *> needed{graph.getTerminator()};
  for (Operation &op : llvm::reverse(graph))
    if (needed.contains(&op))
      for (Value operand : op.getOperands())
        if (Operation *source = operand.getDefiningOp())
          needed.insert(source);
  return needed;
}

struct CheckRows : GraphPass<CheckRows> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CheckRows)
  static constexpr llvm::StringLiteral kName = "vt-check-rows";
  static constexpr llvm::StringLiteral kSummary = "Rejects graphs whose batch rows interact";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    BatchAnalysis batch(graph);
    llvm::DenseSet<Operation *> needed = findNeededOps(graph);
    for (Operation &op : graph) {
      if (!needed.contains(&op))
        continue;
      if (auto conflict = batch.conflictAt(&op))
        return reportInteraction(&op, *conflict);
      if (batch.unboundedRows(&op) && !isAny(&op))
        return reportInteraction(&op, "sums over the rows of the batch");
    }
    return mlir::success();
  }
};

/// The number of real indices along an axis of `size` that holds the rows.
Value liveIndices(GraphBuilder &builder, const Rows &rows, int64_t size) {
  if (size == rows.count)
    return rows.live;
  Value perRow = builder.intConstant(static_cast<int32_t>(size / rows.count));
  return builder.apply(Elementwise::Mul, {rows.live, perRow});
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

struct BoundBatchSums : GraphPass<BoundBatchSums> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BoundBatchSums)
  static constexpr llvm::StringLiteral kName = "vt-bound-batch-sums";
  static constexpr llvm::StringLiteral kSummary = "Stops each sum over the batch at the live rows";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    eraseDeadOps(graph);
    if (failed(requireDifferentiated(graph)))
      return mlir::failure();
    BatchAnalysis batch(graph);
    for (Operation &op : graph) {
      if (auto conflict = batch.conflictAt(&op))
        return reportInteraction(&op, *conflict);
      if (auto rows = batch.unboundedRows(&op)) {
        GraphBuilder builder(op.getLoc(), &op);
        if (auto reduce = llvm::dyn_cast<ReduceOp>(op))
          bound(builder, reduce, *rows);
        else
          bound(builder, llvm::cast<ContractOp>(op), *rows);
      }
    }
    for (BatchOp marker : graph.getOps<BatchOp>())
      marker.replaceAllUsesWith(marker.getInput());
    eraseDeadOps(graph);
    return mlir::success();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createCheckRowsPass() { return std::make_unique<CheckRows>(); }

std::unique_ptr<mlir::Pass> createBoundBatchSumsPass() {
  return std::make_unique<BoundBatchSums>();
}

} // namespace voltaic::vt
