// Expands each `vt.grad`.
#include "compiler/analysis/BatchAnalysis.h"
#include "compiler/autograd/BackwardWalk.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

namespace voltaic::vt {

using mlir::LogicalResult;
using mlir::Value;

namespace {

LogicalResult expand(GradOp grad) {
  GraphBuilder builder(grad.getLoc(), grad);
  BackwardWalk walk(builder, grad.getInputs());
  walk.seed(grad.getOutput(), grad.getSeed());
  if (failed(walk.run({grad->getBlock()->begin(), grad->getIterator()})))
    return mlir::failure();
  builder.setLoc(grad.getLoc());
  for (auto [result, input] : llvm::zip_equal(grad.getGradients(), grad.getInputs())) {
    Value gradient = walk.total(input);
    result.replaceAllUsesWith(gradient ? gradient : builder.floatConstant(0, shapeOf(input)));
  }
  grad.erase();
  walk.replaceScans();
  return mlir::success();
}

Value markRows(GraphBuilder &builder, Value tensor, const Rows &rows) {
  Shape rowsFirst = movingAxis(rankOf(tensor), rows.axis, 0);
  Value moved = builder.transpose(tensor, rowsFirst);
  Shape split(shapeOf(moved));
  if (split.front() != rows.count) {
    split.front() /= rows.count;
    split.insert(split.begin(), rows.count);
  }
  Value table = builder.reshape(moved, split);
  Value marked = BatchOp::create(builder, table.getType(), table, liveAt(builder, rows));
  return builder.transpose(builder.reshape(marked, shapeOf(moved)),
                           mlir::invertPermutationVector(rowsFirst));
}

struct Differentiate : GraphPass<Differentiate> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Differentiate)
  static constexpr llvm::StringLiteral kName = "vt-differentiate";
  static constexpr llvm::StringLiteral kSummary = "Expands each vt.grad into ordinary ops";

  static LogicalResult runOnGraph(mlir::Block &graph) {
    eraseDeadOps(graph);
    markGradients(graph);
    return expandGradients(graph, [](mlir::Operation *) { return true; });
  }
};

} // namespace

/// The seed of a batch has rows even if it is a constant. Unmarked, it would let padding into a
/// gradient that never meets the data, such as that of a last bias. So has a batch's gradient.
void markGradients(mlir::Block &graph) {
  BatchAnalysis batch(graph);
  graph.walk([&](GradOp grad) {
    GraphBuilder builder(grad.getLoc(), grad);
    if (auto rows = batch.rowsOf(grad.getOutput()); rows && !batch.rowsOf(grad.getSeed()))
      grad.getSeedMutable().set(markRows(builder, grad.getSeed(), *rows));
    builder.setInsertionPointAfter(grad);
    for (Value gradient : grad.getGradients())
      if (std::optional<Rows> rows = batch.rowsOf(gradient)) {
        auto uses = llvm::to_vector(llvm::make_pointer_range(gradient.getUses()));
        Value marked = markRows(builder, gradient, *rows);
        for (mlir::OpOperand *use : uses)
          use->set(marked);
      }
  });
}

LogicalResult expandGradients(mlir::Block &graph,
                              llvm::function_ref<bool(mlir::Operation *)> isChosen) {
  LogicalResult result = forEachBlock(graph, [&](mlir::Block &block) {
    for (GradOp grad : llvm::to_vector(block.getOps<GradOp>()))
      if (isChosen(grad) && failed(expand(grad)))
        return mlir::failure();
    return mlir::success();
  });
  eraseDeadOps(graph);
  return result;
}

std::unique_ptr<mlir::Pass> createDifferentiatePass() { return std::make_unique<Differentiate>(); }

} // namespace voltaic::vt
