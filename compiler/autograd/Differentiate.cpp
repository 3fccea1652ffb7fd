// Reverse-mode differentiation: the walk that applies Rules.cpp.
#include "compiler/autograd/BatchAnalysis.h"
#include "compiler/autograd/Passes.h"
#include "compiler/autograd/Rules.h"
#include "compiler/ir/GraphPass.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>
#include <mlir/IR/TypeUtilities.h>

namespace voltaic::vt {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::Value;

namespace {

class BackwardWalk {
public:
  explicit BackwardWalk(GradOp grad) : grad(grad), builder(grad.getLoc(), grad) {}

  LogicalResult run() {
    llvm::SmallVector<Operation *> forward = findDependents();
    contributions[grad.getOutput()].push_back(grad.getSeed());
    for (Operation *op : llvm::reverse(forward))
      if (failed(visit(op)))
        return mlir::failure();

    builder.setLoc(grad.getLoc());
    for (auto [result, input] : llvm::zip_equal(grad.getGradients(), grad.getInputs())) {
      Value gradient = total(input);
      result.replaceAllUsesWith(gradient ? gradient : builder.floatConstant(0, shapeOf(input)));
    }
    return mlir::success();
  }

private:
  /// The ops whose f32 result depends on a wanted input, in program order.
  llvm::SmallVector<Operation *> findDependents() {
    active.insert_range(grad.getInputs());
    llvm::SmallVector<Operation *> ops;
    for (Operation &op : llvm::make_range(grad->getBlock()->begin(), grad->getIterator())) {
      if (op.getNumResults() != 1 || !mlir::getElementTypeOrSelf(op.getResult(0)).isF32() ||
          llvm::none_of(op.getOperands(), [&](Value x) { return active.contains(x); }))
        continue;
      active.insert(op.getResult(0));
      ops.push_back(&op);
    }
    return ops;
  }

  LogicalResult visit(Operation *op) {
    builder.setLoc(op->getLoc());
    Value dy = total(op->getResult(0));
    if (!dy)
      return mlir::success();
    for (mlir::OpOperand &operand : llvm::reverse(op->getOpOperands())) {
      if (!active.contains(operand.get()))
        continue;
      mlir::FailureOr<Value> dx = pullBack(builder, op, operand.getOperandNumber(), dy);
      if (failed(dx))
        return mlir::failure();
      if (*dx)
        contributions[operand.get()].push_back(*dx);
    }
    return mlir::success();
  }

  /// Adds the contributions in program order, the reverse of their arrival. Null stands for zero.
  Value total(Value x) {
    auto &terms = contributions[x];
    while (terms.size() > 1) {
      Value earlier = terms.pop_back_val();
      terms.back() = builder.apply(Elementwise::Add, {earlier, terms.back()});
    }
    return terms.empty() ? Value() : terms.front();
  }

  GradOp grad;
  GraphBuilder builder;
  llvm::DenseSet<Value> active;
  llvm::DenseMap<Value, llvm::SmallVector<Value, 2>> contributions;
};

Value markRows(GraphBuilder &builder, Value tensor, const Rows &rows) {
  Shape rowsFirst = movingAxis(rankOf(tensor), rows.axis, 0);
  Value moved = builder.transpose(tensor, rowsFirst);
  Shape split(shapeOf(moved));
  if (split.front() != rows.count) {
    split.front() /= rows.count;
    split.insert(split.begin(), rows.count);
  }
  Value table = builder.reshape(moved, split);
  Value marked = BatchOp::create(builder, table.getType(), table, rows.live);
  return builder.transpose(builder.reshape(marked, shapeOf(moved)),
                           mlir::invertPermutationVector(rowsFirst));
}

/// The seed of a batch has rows even if it is a constant. Unmarked, it would let padding into a
/// gradient that never meets the data, such as that of a last bias.
void markSeeds(mlir::Block &graph) {
  BatchAnalysis batch(graph);
  for (GradOp grad : graph.getOps<GradOp>()) {
    std::optional<Rows> rows = batch.rowsOf(grad.getOutput());
    if (!rows || batch.rowsOf(grad.getSeed()))
      continue;
    GraphBuilder builder(grad.getLoc(), grad);
    grad.getSeedMutable().set(markRows(builder, grad.getSeed(), *rows));
  }
}

struct Differentiate : GraphPass<Differentiate> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Differentiate)
  static constexpr llvm::StringLiteral kName = "vt-differentiate";
  static constexpr llvm::StringLiteral kSummary = "Expands each vt.grad into ordinary ops";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    eraseDeadOps(graph);
    markSeeds(graph);
    for (GradOp grad : llvm::make_early_inc_range(graph.getOps<GradOp>())) {
      if (failed(BackwardWalk(grad).run()))
        return mlir::failure();
      grad.erase();
    }
    eraseDeadOps(graph);
    return mlir::success();
  }
};

} // namespace

std::unique_ptr<mlir::Pass> createDifferentiatePass() { return std::make_unique<Differentiate>(); }

} // namespace voltaic::vt
