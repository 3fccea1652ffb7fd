// The rules of `vt-simplify` and `vt-expand-spreads`. Each returns a value with the same bits as
// the op's result, or null. A rule creates ops only if it returns a value.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

mlir::Value foldConstants(GraphBuilder &builder, mlir::Operation *op);

mlir::Value applyIdentities(GraphBuilder &builder, ElementwiseOp op);

/// Computes on the operands of broadcasts, and broadcasts the result instead.
mlir::Value sinkBroadcasts(GraphBuilder &builder, ElementwiseOp op);

/// Merges a view with the op before it, or a contraction with the transposes of its operands.
mlir::Value mergeViews(GraphBuilder &builder, mlir::Operation *op);

/// A contraction of so few products is bound by memory, so it is better computed where it is read.
inline constexpr int64_t kMaxUnrolledProducts = 9;

/// Builds a window of `x` that moves above the views, the elementwise ops and the contractions of
/// at most `maxProducts` terms that only `x` uses.
mlir::Value sinkWindow(GraphBuilder &builder, mlir::Value x, llvm::ArrayRef<int64_t> shape,
                       llvm::ArrayRef<mlir::AffineExpr> indices,
                       int64_t maxProducts = kMaxUnrolledProducts);

/// If `op` lays overlapping patches into planes that are then summed, replaces that sum by one over
/// the taps that reach each pixel. Returns whether it did.
bool gatherOverlaps(SpreadOp op);

/// Computes the phases of a strided convolution's gradient apart, without the taps that pad its
/// kernel. Those differ from +0 only where they meet a NaN or an infinity. `inverse` gives the
/// element of the input of `op` for each of its result.
mlir::Value splitPhases(SpreadOp op, llvm::ArrayRef<mlir::AffineExpr> inverse);

/// If `op` puts gaps into a dilated convolution's image, and the stride and the dilation have a
/// common divisor, most pixels of the result read only gaps. This replaces the convolution by one
/// over the other pixels, with the same reservation. Returns whether it did.
bool skipUnreachedPixels(SpreadOp op);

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
