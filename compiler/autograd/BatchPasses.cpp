// The passes that act on what the analyses find out about the rows of the batch.
#include "compiler/analysis/EqualRows.h"
#include "compiler/analysis/Interactions.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/TypeSwitch.h>

namespace voltaic::vt {

#define GEN_PASS_DEF_CHECKROWSPASS
#define GEN_PASS_DEF_SHAREEQUALROWSPASS
#define GEN_PASS_DEF_BOUNDBATCHSUMSPASS
#include "compiler/autograd/Passes.h.inc"

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

namespace {

LogicalResult reportInteraction(const Cause &found) {
  return mlir::emitError(found.place) << "this " << found.how << ", so the batch cannot be padded";
}

struct CheckRows : impl::CheckRowsPassBase<CheckRows> {
  LogicalResult runOnGraph(mlir::Block &graph) override {
    auto found = findForwardInteraction(llvm::cast<mlir::func::FuncOp>(graph.getParentOp()));
    return found ? reportInteraction(*found) : mlir::success();
  }
};

struct ShareEqualRows : impl::ShareEqualRowsPassBase<ShareEqualRows> {
  LogicalResult runOnGraph(mlir::Block &graph) override {
    auto entry = llvm::cast<mlir::func::FuncOp>(graph.getParentOp());
    if (findObstacleToSharing(entry))
      return mlir::success();
    entry->setAttr(kRowsAlikeAttr, mlir::UnitAttr::get(entry.getContext()));
    for (unsigned result : llvm::seq(entry.getNumResults())) {
      mlir::OpOperand &returned = returnedBy(entry)[result];
      if (!hasRole(returned, schema::isMetric))
        continue;
      Value terms = termsOfMetric(returned.get());
      using enum schema::Role;
      auto attributes =
          portAttributes(entry.getContext(), hasRole(returned, MetricSum) ? RowTerms : RowWeights,
                         portOf(returned).getName());
      // The terms go before the checks, whose number may differ between an entry's specializations.
      const unsigned place =
          llvm::find_if(returnedBy(entry),
                        [](mlir::OpOperand &one) { return hasRole(one, schema::isCheck); }) -
          returnedBy(entry).begin();
      graph.getTerminator()->insertOperands(place, terms);
      if (failed(entry.insertResult(place, terms.getType(), attributes)))
        return mlir::failure();
    }
    return mlir::success();
  }
};

/// The number of real indices along the reduced loop of `sum` that holds the rows.
Value liveIndices(GraphBuilder &builder, IndexedOp sum, const Rows &rows) {
  Value live = liveAt(builder, rows);
  auto perRow =
      static_cast<int32_t>(sum.getIterationSpace().reducedSizes()[rows.axis] / rows.count);
  return perRow == 1 ? live : builder.apply(Elementwise::Mul, {live, builder.intConstant(perRow)});
}

// `live` bounds the first reduced loop, so each of these moves the rows there. They lie along the
// reduced loop number `place`.

void bound(GraphBuilder &builder, ReduceOp op, int64_t place, Value live) {
  Value input = op.getInput();
  int64_t rowAxis = op.getAxes()[place];
  if (op.getKind() == Reduction::Any)
    return op.getInputMutable().set(zeroBeyond(builder, input, rowAxis, live));

  int64_t first = op.getAxes().front();
  Shape axes{first};
  for (int64_t axis : op.getAxes())
    if (axis != rowAxis)
      axes.push_back(axis < rowAxis ? axis + 1 : axis);
  op.getInputMutable().set(builder.moveAxis(input, rowAxis, first));
  op.setAxes(axes);
  op.setKind(Reduction::SumChains);
  op.getLiveMutable().assign(live);
}

void bound(GraphBuilder & /*builder*/, ContractOp op, int64_t place, Value live) {
  auto renumber = [first = rankOf(op), place](llvm::ArrayRef<int64_t> loops) {
    return llvm::map_to_vector(loops, [&](int64_t loop) {
      return loop == first + place ? first : loop + (loop >= first && loop < first + place ? 1 : 0);
    });
  };
  op.setLhsLoops(renumber(op.getLhsLoops()));
  op.setRhsLoops(renumber(op.getRhsLoops()));
  op.getLiveMutable().assign(live);
}

void bound(GraphBuilder &builder, ScatterAddOp op, int64_t place, Value live) {
  op.getLiveMutable().assign(live);
  int64_t first = op.getSharedAttr().getInt();
  for (mlir::OpOperand &operand : op->getOpOperands().take_front(2))
    operand.set(builder.moveAxis(operand.get(), first + place, first));
}

LogicalResult boundSums(mlir::Block &block, const BatchAnalysis &batch) {
  if (failed(requireDifferentiated(block)))
    return mlir::failure();
  for (Operation &op : block) {
    if (auto conflict = batch.conflictAt(&op))
      return reportInteraction({op.getLoc(), *conflict});
    if (auto rows = batch.unboundedRows(&op)) {
      GraphBuilder builder(&op);
      Value live = liveIndices(builder, llvm::cast<IndexedOp>(op), *rows);
      llvm::TypeSwitch<Operation *>(&op).Case<ReduceOp, ContractOp, ScatterAddOp>(
          [&](auto sum) { bound(builder, sum, rows->axis, live); });
    }
  }
  for (BatchOp marker : block.getOps<BatchOp>())
    marker.replaceAllUsesWith(marker.getInput());
  return mlir::success();
}

struct BoundBatchSums : impl::BoundBatchSumsPassBase<BoundBatchSums> {
  LogicalResult runOnGraph(mlir::Block &graph) override {
    eraseDeadOps(graph);
    BatchAnalysis batch(graph);
    LogicalResult result =
        forEachBlock(graph, [&](mlir::Block &block) { return boundSums(block, batch); });
    eraseDeadOps(graph);
    return result;
  }
};

} // namespace
} // namespace voltaic::vt
