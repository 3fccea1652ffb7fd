// Expands each `vt.grad`.
#include "compiler/analysis/BatchAnalysis.h"
#include "compiler/autograd/BackwardWalk.h"
#include "compiler/autograd/Passes.h"
#include "compiler/ir/GraphPass.h"

namespace voltaic::vt {

#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "compiler/autograd/Passes.h.inc"

using mlir::LogicalResult;
using mlir::Value;

namespace {

LogicalResult expand(GradOp grad) {
  GraphBuilder builder(grad);
  BackwardWalk walk(builder, grad.getInputs());
  walk.seed(grad.getOutput(), grad.getSeed());
  if (failed(walk.run({grad->getBlock()->begin(), grad->getIterator()})))
    return mlir::failure();
  builder.setOrigin(grad);
  for (auto [result, input] : llvm::zip_equal(grad.getGradients(), grad.getInputs())) {
    Value gradient = walk.total(input);
    result.replaceAllUsesWith(gradient ? gradient : builder.floatConstant(0, shapeOf(input)));
  }
  grad.erase();
  walk.replaceScans();
  return mlir::success();
}

/// A marker takes a first axis of exactly the rows, so the tensor is viewed in that way and back.
Value markRows(GraphBuilder &builder, Value tensor, const Rows &rows) {
  Value moved = builder.moveAxis(tensor, rows.axis, 0);
  Shape split(shapeOf(moved));
  if (split.front() != rows.count) {
    split.front() /= rows.count;
    split.insert(split.begin(), rows.count);
  }
  Value table = builder.reshape(moved, split);
  Value marked = builder.make<BatchOp>(table.getType(), table, liveAt(builder, rows));
  return builder.moveAxis(builder.reshape(marked, shapeOf(moved)), 0, rows.axis);
}

struct Differentiate : impl::DifferentiatePassBase<Differentiate> {
  LogicalResult runOnGraph(mlir::Block &graph) override {
    eraseDeadOps(graph);
    markGradients(graph);
    return expandGradients(graph, [](mlir::Operation *) { return true; });
  }
};

} // namespace

void markGradients(mlir::Block &graph) {
  BatchAnalysis batch(graph);
  graph.walk([&](GradOp grad) {
    GraphBuilder builder(grad);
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

} // namespace voltaic::vt
