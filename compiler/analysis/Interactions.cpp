#include "compiler/analysis/Interactions.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

namespace {

using ValueSet = llvm::DenseSet<Value>;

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

/// The operands that must be computed for `op`. In `grad(sum(y), x)` where x has rows, each row has
/// a gradient of its own, and the sum is never computed.
llvm::SmallVector<Value> valuesNeededBy(Operation &op, const BatchAnalysis &batch) {
  auto grad = llvm::dyn_cast<GradOp>(op);
  if (!grad ||
      !llvm::all_of(grad.getInputs(), [&](Value x) { return batch.rowsOf(x).has_value(); }))
    return op.getOperands();
  llvm::SmallVector<Value> values = summandsOf(grad.getOutput());
  llvm::append_range(values, op.getOperands().drop_front());
  return values;
}

ValueSet allNeededBy(mlir::Block &graph, mlir::ValueRange wanted, const BatchAnalysis &batch) {
  ValueSet needed(llvm::from_range, wanted);
  for (Operation &op : llvm::reverse(graph))
    if (llvm::any_of(op.getResults(), [&](Value value) { return needed.contains(value); }))
      needed.insert_range(valuesNeededBy(op, batch));
  return needed;
}

bool sumsRows(Operation &op, const BatchAnalysis &batch) {
  return batch.unboundedRows(&op) && !isReduction(&op, Reduction::Any);
}

/// The first op that mixes rows and has a result in `needed`.
std::optional<Cause> findAmong(mlir::Block &graph, const ValueSet &needed,
                               const BatchAnalysis &batch) {
  auto isNeeded = [&](Value value) { return needed.contains(value); };
  for (Operation &op : graph) {
    if (llvm::none_of(op.getResults(), isNeeded))
      continue;
    if (auto conflict = batch.conflictAt(&op))
      return Cause{op.getLoc(), *conflict};
    if (sumsRows(op, batch))
      return Cause{op.getLoc(), "sums over the rows of the batch"};
    auto scan = llvm::dyn_cast<ScanOp>(op);
    if (!scan)
      continue;
    llvm::SmallVector<Value> yielded;
    for (auto [index, value] : llvm::enumerate(scan.getYield()->getOperands()))
      if (index < scan.getCarriedCount() || isNeeded(scan.getResult(index)))
        yielded.push_back(value);
    mlir::Block &body = scan.getBody().front();
    if (auto inner = findAmong(body, allNeededBy(body, yielded, batch), batch))
      return inner;
  }
  return std::nullopt;
}

/// State that has rows would let one batch reach the rows of the next.
std::optional<Cause> findKeptRows(FuncOp function, const BatchAnalysis &batch) {
  for (auto [index, result] : llvm::enumerate(function.front().getTerminator()->getOperands()))
    if (function.getResultAttr(index, kStateAttr) && batch.rowsOf(result))
      return Cause{result.getLoc(), "keeps rows of the batch for the next"};
  return std::nullopt;
}

/// Adds to `summed` each value that follows from a sum over the rows.
void followSums(mlir::Block &graph, const BatchAnalysis &batch, ValueSet &summed) {
  auto isSummed = [&](Value value) { return summed.contains(value); };
  auto passOn = [&](mlir::ValueRange from, mlir::ValueRange to) {
    bool changed = false;
    for (auto [source, target] : llvm::zip(from, to))
      changed |= isSummed(source) && summed.insert(target).second;
    return changed;
  };
  for (Operation &op : graph) {
    if (auto scan = llvm::dyn_cast<ScanOp>(op)) {
      mlir::Block &body = scan.getBody().front();
      mlir::ValueRange yielded = scan.getYield()->getOperands();
      passOn(scan.getOperands(), body.getArguments());
      do
        followSums(body, batch, summed);
      while (passOn(yielded.take_front(scan.getCarriedCount()), body.getArguments()));
      passOn(yielded, scan.getResults());
    } else if (sumsRows(op, batch) || llvm::any_of(op.getOperands(), isSummed)) {
      summed.insert_range(op.getResults());
    }
  }
}

} // namespace

std::optional<Cause> findForwardInteraction(FuncOp function) {
  mlir::Block &graph = function.front();
  BatchAnalysis batch(graph);
  if (auto kept = findKeptRows(function, batch))
    return kept;
  return findAmong(graph, allNeededBy(graph, graph.getTerminator()->getOperands(), batch), batch);
}

std::optional<Cause> findInteractionBeyond(FuncOp function, mlir::ValueRange wanted,
                                           mlir::ValueRange shared) {
  mlir::Block &graph = function.front();
  BatchAnalysis batch(graph);
  ValueSet needed = allNeededBy(graph, wanted, batch);
  for (Value value : allNeededBy(graph, shared, batch))
    needed.erase(value);
  return findAmong(graph, needed, batch);
}

std::optional<Cause> findBackwardInteraction(FuncOp step, const BatchAnalysis &batch) {
  ValueSet summed;
  followSums(step.front(), batch, summed);
  std::optional<Cause> found;
  step.walk([&](Operation *op) {
    auto feedsBack = [&](Value value) { return summed.contains(value) && batch.rowsOf(value); };
    if (batch.conflictAt(op) || llvm::any_of(op->getResults(), feedsBack))
      found = {op->getLoc(), "has a gradient that mixes the rows of the batch"};
    return found ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  });
  return found ? found : findKeptRows(step, batch);
}

} // namespace voltaic::vt
