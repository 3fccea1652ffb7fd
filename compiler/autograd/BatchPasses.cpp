// Keeps the padding of a short batch out of every result.
#include "compiler/autograd/BatchAnalysis.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

namespace voltaic::vt {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

namespace {

LogicalResult reportInteraction(Operation *op, llvm::StringRef how) {
  return mlir::emitError(op->getLoc()) << "this " << how << ", so the batch cannot be padded";
}

bool isAny(Operation *op) {
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  return reduce && reduce.getKind() == Reduction::Any;
}

/// The tensors whose elements `total` adds up.
llvm::SmallVector<Value> summandsOf(Value total) {
  llvm::SmallVector<Value> summands;
  llvm::SmallSetVector<Value, 4> pending;
  pending.insert(total);
  for (size_t next = 0; next < pending.size(); ++next) {
    Value value = pending[next];
    auto sum = value.getDefiningOp<ReduceOp>();
    if ((sum && sum.getKind() != Reduction::Max) ||
        llvm::isa_and_present<AddOp, SubOp, NegOp>(value.getDefiningOp()))
      pending.insert_range(value.getDefiningOp()->getOperands());
    else
      summands.push_back(value);
  }
  return summands;
}

/// In `grad(sum(y), x)` where x has rows, each row has a gradient of its own: the sum is a figure
/// of speech, and is never computed.
llvm::SmallVector<Value> valuesNeededBy(Operation &op, const BatchAnalysis &batch) {
  auto grad = llvm::dyn_cast<GradOp>(op);
  if (!grad ||
      !llvm::all_of(grad.getInputs(), [&](Value x) { return batch.rowsOf(x).has_value(); }))
    return op.getOperands();
  llvm::SmallVector<Value> values = summandsOf(grad.getOutput());
  llvm::append_range(values, op.getOperands().drop_front());
  return values;
}

using Found = std::optional<std::pair<Operation *, llvm::StringRef>>;

/// The first op that `wanted` depend on and that mixes rows, and how it does.
Found findInteraction(mlir::Block &graph, mlir::ValueRange wanted, const BatchAnalysis &batch) {
  llvm::DenseSet<Value> needed(llvm::from_range, wanted);
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  for (Operation &op : llvm::reverse(graph))
    if (llvm::any_of(op.getResults(), isNeeded))
      needed.insert_range(valuesNeededBy(op, batch));
  for (Operation &op : graph) {
    if (llvm::none_of(op.getResults(), isNeeded))
      continue;
    if (auto conflict = batch.conflictAt(&op))
      return std::pair(&op, *conflict);
    if (batch.unboundedRows(&op) && !isAny(&op))
      return std::pair(&op, "sums over the rows of the batch");
    auto scan = llvm::dyn_cast<ScanOp>(op);
    if (!scan)
      continue;
    llvm::SmallVector<Value> yielded;
    for (auto [index, value] : llvm::enumerate(scan.getYield()->getOperands()))
      if (index < scan.getCarriedCount() || isNeeded(scan.getResult(index)))
        yielded.push_back(value);
    if (Found inner = findInteraction(scan.getBody().front(), yielded, batch))
      return inner;
  }
  return std::nullopt;
}

Found findInteraction(mlir::Block &graph) {
  BatchAnalysis batch(graph);
  auto function = llvm::cast<mlir::func::FuncOp>(graph.getParentOp());
  Operation *results = graph.getTerminator();
  for (auto [index, result] : llvm::enumerate(results->getOperands()))
    if (function.getResultAttr(index, kStateAttr) && batch.rowsOf(result))
      return std::pair(results, "keeps rows of the batch for the next");
  return findInteraction(graph, results->getOperands(), batch);
}

struct CheckRows : GraphPass<CheckRows> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(CheckRows)
  static constexpr llvm::StringLiteral kName = "vt-check-rows";
  static constexpr llvm::StringLiteral kSummary = "Rejects graphs whose batch rows interact";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    auto found = findInteraction(graph);
    return found ? reportInteraction(found->first, found->second) : mlir::success();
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
      return reportInteraction(&op, *conflict);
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

bool rowsInteract(mlir::func::FuncOp function) {
  return findInteraction(function.front()).has_value();
}

std::optional<Interaction> firstInteraction(mlir::func::FuncOp function) {
  Found found = findInteraction(function.front());
  return found ? std::optional(Interaction{found->first->getLoc(), found->second}) : std::nullopt;
}

std::unique_ptr<mlir::Pass> createCheckRowsPass() { return std::make_unique<CheckRows>(); }

std::unique_ptr<mlir::Pass> createBoundBatchSumsPass() {
  return std::make_unique<BoundBatchSums>();
}

} // namespace voltaic::vt
