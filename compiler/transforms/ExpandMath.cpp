// Replaces each composite elementwise op with its definition.
#include "compiler/ir/GraphPass.h"
#include "compiler/math/Composites.h"
#include "compiler/transforms/Passes.h"

namespace voltaic::vt {

namespace {

struct ExpandMath : GraphPass<ExpandMath> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ExpandMath)
  static constexpr llvm::StringLiteral kName = "vt-expand-math";
  static constexpr llvm::StringLiteral kSummary = "Rewrites composite kinds into basic ones";

  static mlir::LogicalResult runOnGraph(mlir::Block &graph) { return forEachBlock(graph, expand); }

  static mlir::LogicalResult expand(mlir::Block &graph) {
    if (failed(requireDifferentiated(graph)))
      return mlir::failure();
    for (ElementwiseOp op : graph.getOps<ElementwiseOp>()) {
      if (isBasic(op.getKind()))
        continue;
      GraphBuilder builder(op.getLoc(), op);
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

std::unique_ptr<mlir::Pass> createExpandMathPass() { return std::make_unique<ExpandMath>(); }

} // namespace voltaic::vt
