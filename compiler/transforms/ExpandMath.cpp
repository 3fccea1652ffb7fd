// Replaces each composite elementwise op with its definition.
#include "compiler/ir/Entries.h"
#include "compiler/ir/GraphPass.h"
#include "compiler/math/Composites.h"
#include "compiler/transforms/Passes.h"

namespace voltaic::vt {

#define GEN_PASS_DEF_EXPANDMATHPASS
#include "compiler/transforms/Passes.h.inc"

namespace {

struct ExpandMathPass : impl::ExpandMathPassBase<ExpandMathPass> {
  mlir::LogicalResult runOnGraph(mlir::Block &graph) override {
    if (keyOf(llvm::cast<mlir::func::FuncOp>(graph.getParentOp())).kind ==
        schema::EntryKind::InitWeights)
      return mlir::success();
    return forEachBlock(graph, expand);
  }

  static mlir::LogicalResult expand(mlir::Block &graph) {
    if (failed(requireDifferentiated(graph)))
      return mlir::failure();
    for (ElementwiseOp op : graph.getOps<ElementwiseOp>()) {
      if (isBasic(op.getKind()))
        continue;
      GraphBuilder builder(op);
      llvm::SmallVector<reference::Term, 4> operands;
      for (mlir::Value operand : op->getOperands())
        operands.emplace_back(builder, operand);
      mlir::Value result = op->getResult(0);
      result.replaceAllUsesWith(
          reference::expand(op.getKind(), operands).materialize(builder, shapeOf(result)));
    }
    eraseDeadOps(graph);
    return mlir::success();
  }
};

} // namespace

} // namespace voltaic::vt
