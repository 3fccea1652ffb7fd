#include "compiler/step/WholeBatches.h"

#include "compiler/autograd/Padding.h"

#include <mlir/IR/IRMapping.h>

namespace voltaic::step {
namespace {

using mlir::func::FuncOp;
using vt::Elementwise;

mlir::Value flagForEachRow(vt::GraphBuilder &b, mlir::Value flags, const vt::Rows &rows) {
  vt::Shape others = llvm::to_vector(llvm::seq(vt::rankOf(flags)));
  others.erase(others.begin() + rows.axis);
  flags = b.convert(flags, b.getF32Type());
  if (!others.empty())
    flags = b.max(flags, others);
  int64_t perRow = vt::shapeOf(flags).front() / rows.count;
  return perRow == 1 ? flags : b.max(b.reshape(flags, {rows.count, perRow}), {1});
}

/// Copies every op that depends on the batch, leaving out the `vt.batch` markers, so that the batch
/// analysis ignores the copies. CSE merges them with the originals once all markers are gone.
mlir::IRMapping copyWithoutMarkers(FuncOp entry, vt::GraphBuilder &b) {
  vt::BatchAnalysis batch(entry.front());
  mlir::IRMapping copies;
  for (mlir::Operation *op :
       llvm::to_vector(llvm::make_pointer_range(entry.front().without_terminator()))) {
    bool isWeightGradient =
        llvm::isa<vt::GradOp>(op) && llvm::none_of(op->getResults(), [&](mlir::Value it) {
          return batch.rowsOf(it).has_value();
        });
    if (auto marker = llvm::dyn_cast<vt::BatchOp>(op))
      copies.map(marker.getResult(), copies.lookupOrDefault<mlir::Value>(marker.getInput()));
    else if (!isWeightGradient &&
             llvm::any_of(op->getOperands(), [&](mlir::Value it) { return copies.contains(it); }))
      b.clone(*op, copies);
  }
  return copies;
}

bool rowsInteract(FuncOp entry) { return vt::PaddingAnalysis(entry).interaction().has_value(); }

void eraseMarkers(FuncOp entry) {
  entry.walk([](vt::BatchOp marker) {
    marker.replaceAllUsesWith(marker.getInput());
    marker.erase();
  });
}

} // namespace

void reduceChecks(FuncOp entry) {
  mlir::Operation *results = entry.front().getTerminator();
  vt::GraphBuilder b(entry.getLoc(), results);
  vt::BatchAnalysis batch(entry.front());
  for (mlir::OpOperand &result : results->getOpOperands()) {
    if (!vt::hasRole(result, schema::isCheck) || vt::rankOf(result.get()) == 0)
      continue;
    mlir::Value flags = result.get();
    if (std::optional<vt::Rows> rows = batch.rowsOf(flags))
      result.set(flagForEachRow(b, flags, *rows));
    else if (vt::elementOf(flags).isF32())
      result.set(b.max(flags, llvm::to_vector(llvm::seq(vt::rankOf(flags)))));
    else
      result.set(b.any(flags));
  }
  entry.setType(b.getFunctionType(entry.getArgumentTypes(), results->getOperandTypes()));
}

bool isolateRecords(FuncOp entry, llvm::ArrayRef<unsigned> records, int64_t rows) {
  if (records.empty() || !rowsInteract(entry))
    return false;
  mlir::Operation *results = entry.front().getTerminator();
  vt::GraphBuilder b(entry.getLoc(), results);
  llvm::SmallVector<mlir::Value> original(results->getOperands());
  mlir::Value zero = b.floatConstant(0);
  for (unsigned record : records)
    results->setOperand(record, zero);
  if (rowsInteract(entry)) {
    results->setOperands(original);
    return false;
  }
  mlir::IRMapping copies = copyWithoutMarkers(entry, b);
  mlir::Value isFull = b.apply(Elementwise::Eq, {vt::findArgument(entry, schema::Role::LiveRows),
                                                 b.intConstant(static_cast<int32_t>(rows))});
  for (unsigned record : records)
    results->setOperand(record, b.apply(Elementwise::Select,
                                        {isFull, copies.lookupOrDefault(original[record]), zero}));
  return true;
}

void takeWholeBatches(FuncOp entry, int64_t rows, const std::optional<vt::Cause> &interaction) {
  if (interaction)
    vt::setCause(entry, vt::kInteractionAttr, *interaction);
  eraseMarkers(entry);
  vt::GraphBuilder b(entry.getLoc(), &entry.front().front());
  vt::findArgument(entry, schema::Role::LiveRows)
      .replaceAllUsesWith(b.intConstant(static_cast<int32_t>(rows)));
}

void maskPadding(FuncOp step) {
  vt::BatchAnalysis batch(step.front());
  for (vt::GradOp grad : step.getOps<vt::GradOp>()) {
    if (!vt::isLossGradient(grad))
      continue;
    vt::GraphBuilder b(grad.getLoc(), grad);
    mlir::Value live = vt::findArgument(step, schema::Role::LiveRows);
    int64_t axis = 0;
    // A count of lookups has its rows where its ids do.
    if (auto rows = batch.rowsOf(grad.getOutput()); rows && !batch.rowsOf(grad.getSeed())) {
      axis = rows->axis;
      const int64_t perRow = vt::shapeOf(grad.getSeed())[axis] / rows->count;
      live = b.apply(Elementwise::Mul, {live, b.intConstant(static_cast<int32_t>(perRow))});
    }
    grad.getSeedMutable().set(vt::zeroBeyond(b, grad.getSeed(), axis, live));
  }
  eraseMarkers(step);
}

} // namespace voltaic::step
