// Builds `vt` ops with NumPy's conventions. Callers check shapes and types first: a mismatch here
// is a bug in the compiler, not in the user's program.
#pragma once

#include "compiler/ir/Ops.h"

#include <mlir/IR/ImplicitLocOpBuilder.h>

#include <optional>

namespace voltaic::vt {

/// The two i32 scalars of a Threefry key.
struct Key {
  mlir::Value word0;
  mlir::Value word1;
};

/// The shape that both broadcast to, if there is one.
std::optional<Shape> broadcastShapes(llvm::ArrayRef<int64_t> a, llvm::ArrayRef<int64_t> b);

class GraphBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  /// Inserts before `origin`, and takes it as the origin of the new ops.
  explicit GraphBuilder(mlir::Operation *origin);

  /// New ops inherit the location and the `vt.vmap` of the op that they are derived from.
  void setOrigin(mlir::Operation *origin);
  void setOrigin(mlir::Value origin);
  void setOrigin(mlir::Location location, llvm::ArrayRef<MappedAxisAttr> axes = {});
  /// Gives a new op the origin's `vt.vmap`.
  mlir::Operation *annotate(mlir::Operation *op) const;
  template <typename Op>
  Op make(auto &&...arguments) {
    return llvm::cast<Op>(annotate(Op::create(*this, arguments...)));
  }

  /// Copies `op` so that it does its work `count` times, along a new first axis of its results.
  /// `operands` replace its first ones, and have that axis too unless the op lets them lack it.
  mlir::Operation *vectorize(mlir::Operation *op, int64_t count, mlir::ValueRange operands);

  mlir::Value floatConstant(float value, llvm::ArrayRef<int64_t> shape = {});
  mlir::Value intConstant(int32_t value, llvm::ArrayRef<int64_t> shape = {});
  mlir::Value boolConstant(bool value, llvm::ArrayRef<int64_t> shape = {});
  mlir::Value iota(llvm::ArrayRef<int64_t> shape, int64_t axis);

  /// Applies any kind but the two casts. The operands are broadcast against each other.
  mlir::Value apply(Elementwise kind, mlir::ValueRange operands);
  /// Converts to f32 or i32. Like the views, it returns `x` when there is nothing to do.
  mlir::Value convert(mlir::Value x, mlir::Type element);
  mlir::Value bitcast(mlir::Value x);

  /// Broadcasts as NumPy does, by aligning the trailing axes.
  mlir::Value broadcastTo(mlir::Value x, llvm::ArrayRef<int64_t> shape);
  mlir::Value broadcast(mlir::Value x, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> axes);
  mlir::Value transpose(mlir::Value x, llvm::ArrayRef<int64_t> axes);
  mlir::Value moveAxis(mlir::Value x, int64_t from, int64_t to);
  mlir::Value reshape(mlir::Value x, llvm::ArrayRef<int64_t> shape);
  /// `indices` has an expression of the result's axes, `getAffineDimExpr(axis)`, for each of x's.
  mlir::Value window(mlir::Value x, llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<mlir::AffineExpr> indices);
  /// `indices` has an expression of x's axes for each of the result's.
  mlir::Value spread(mlir::Value x, llvm::ArrayRef<int64_t> shape,
                     llvm::ArrayRef<mlir::AffineExpr> indices);
  /// Takes `size` elements along `axis`. `step` may be negative, and what lies outside `x` is zero.
  mlir::Value slice(mlir::Value x, int64_t axis, int64_t start, int64_t size, int64_t step = 1);

  mlir::Value gather(mlir::Value table, mlir::Value ids, int64_t sharedAxes = 0);
  mlir::Value scatterAdd(mlir::Value updates, mlir::Value ids, int64_t entries,
                         int64_t sharedAxes = 0, mlir::Value live = {});

  /// Fixes the order of a sum over ascending `axes` from the shape alone: the last axis, unless it
  /// is also the first, is summed in lanes; the remaining axes are then summed in chains.
  /// `live` bounds axis 0, which must then be among `axes`.
  mlir::Value sum(mlir::Value x, llvm::ArrayRef<int64_t> axes, mlir::Value live = {});
  mlir::Value max(mlir::Value x, llvm::ArrayRef<int64_t> axes);
  mlir::Value any(mlir::Value mask);
  mlir::Value contract(mlir::Value lhs, llvm::ArrayRef<int64_t> lhsLoops, mlir::Value rhs,
                       llvm::ArrayRef<int64_t> rhsLoops, int64_t resultRank);

  /// JAX's `fold_in(key, index)`, which is also `split(key)[index]`.
  Key foldIn(Key key, mlir::Value index);
  /// JAX's partitionable `bits(key, shape)`: i32, keyed by each element's row-major index.
  mlir::Value randomBits(Key key, llvm::ArrayRef<int64_t> shape);
  /// JAX's `uniform(key, shape)`, in [0, 1).
  mlir::Value randomUniform(Key key, llvm::ArrayRef<int64_t> shape);

private:
  mlir::ArrayAttr mappedAxes;
};

} // namespace voltaic::vt
