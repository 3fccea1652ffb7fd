// The rules of `vt-simplify`. Each returns a value with the same bits as the op's result, or null.
// A rule creates ops only if it returns a value, and those are then simplified too.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

mlir::Value foldConstants(GraphBuilder &builder, mlir::Operation *op);

mlir::Value applyIdentities(GraphBuilder &builder, ElementwiseOp op);

/// Computes on the operands of broadcasts, and broadcasts the result instead.
mlir::Value sinkBroadcasts(GraphBuilder &builder, ElementwiseOp op);

/// Merges a view with the op before it, or a contraction with the transposes of its operands.
mlir::Value mergeViews(GraphBuilder &builder, mlir::Operation *op);

/// Builds an elementwise op of the same kind as `op`, on other operands.
inline mlir::Value withOperands(GraphBuilder &builder, ElementwiseOp op,
                                mlir::ValueRange operands) {
  if (op.getKind() == Elementwise::Convert)
    return builder.convert(operands.front(), elementOf(op->getResult(0)));
  if (op.getKind() == Elementwise::Bitcast)
    return builder.bitcast(operands.front());
  return builder.apply(op.getKind(), operands);
}

} // namespace voltaic::vt
