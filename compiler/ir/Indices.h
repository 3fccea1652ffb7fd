// Arithmetic on affine index expressions whose loops have known sizes.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <mlir/IR/AffineExpr.h>

#include <optional>

namespace voltaic::vt {

using Shape = llvm::SmallVector<int64_t>;
/// An expression for each axis of a tensor.
using Indices = llvm::SmallVector<mlir::AffineExpr, 4>;

/// A linear index as `start + steps[0] * d0 + steps[1] * d1 + ...`.
struct LinearIndex {
  LinearIndex(mlir::AffineExpr index, size_t loops);

  int64_t start;
  llvm::SmallVector<int64_t, 8> steps;
};

/// A closed interval.
struct Interval {
  int64_t lowest;
  int64_t highest;
};

bool isLinear(mlir::AffineExpr index);
int64_t evaluateIndex(mlir::AffineExpr index, llvm::ArrayRef<int64_t> point);

/// Bounds the values of `index`, tightly if it is linear. A symbol may be any i32.
Interval rangeOf(mlir::AffineExpr index, llvm::ArrayRef<int64_t> sizes);
bool staysInside(mlir::AffineExpr index, llvm::ArrayRef<int64_t> sizes, int64_t limit);
bool staysInside(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<int64_t> sizes,
                 llvm::ArrayRef<int64_t> shape);

/// The multiple of the divisor that makes the dividend non-negative when it is added, so that an
/// unsigned division rounds down.
int64_t liftOf(mlir::AffineBinaryOpExpr division, llvm::ArrayRef<int64_t> sizes);

/// `outer` with `inner[k]` in the place of `dk`, simplified for loops of `sizes`.
Indices compose(llvm::ArrayRef<mlir::AffineExpr> outer, llvm::ArrayRef<mlir::AffineExpr> inner,
                llvm::ArrayRef<int64_t> sizes);

/// The loops that the values of linear `indices` leave undetermined, such as a convolution's taps.
/// Once they are fixed, no two points have the same indices. Short loops are preferred.
llvm::SmallVector<int64_t> findTaps(llvm::ArrayRef<mlir::AffineExpr> indices,
                                    llvm::ArrayRef<int64_t> sizes);

/// Solves linear indices without taps for their loops, in terms of the values `d0`, `d1`, ... of
/// the indices.
struct Inverse {
  Inverse(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<int64_t> sizes,
          llvm::ArrayRef<int64_t> shape, mlir::MLIRContext *context);

  Indices loops;
  /// Some point has those values if each of `loops` is in range and each remainder is zero.
  Indices remainders;
};

/// The index along each axis of `from`, given those of the same element once reshaped to `to`.
/// Nothing if the reshape both merges and splits an axis.
std::optional<Indices> indicesBeforeReshape(llvm::ArrayRef<int64_t> from,
                                            llvm::ArrayRef<int64_t> to, mlir::MLIRContext *context);

} // namespace voltaic::vt
