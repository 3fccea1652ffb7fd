// Rewrites that move or merge broadcasts, transposes and reshapes.
#include "compiler/ir/Indices.h"
#include "compiler/math/Scalar.h"
#include "compiler/transforms/Rewrites.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

namespace voltaic::vt {

using llvm::ArrayRef;
using mlir::invertPermutationVector;
using mlir::Value;

namespace {

/// `table[i]` for each `i` of `indices`.
Shape pick(ArrayRef<int64_t> table, ArrayRef<int64_t> indices) {
  return llvm::map_to_vector(indices, [&](int64_t index) { return table[index]; });
}

/// The place of each of `axes` in the ascending list `among`.
Shape placesIn(ArrayRef<int64_t> among, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector(axes, [&](int64_t axis) -> int64_t {
    return llvm::lower_bound(among, axis) - among.begin();
  });
}

Value merge(GraphBuilder &builder, BroadcastOp op) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return {};
  return builder.broadcast(inner.getInput(), shapeOf(op), pick(op.getAxes(), inner.getAxes()));
}

Value merge(GraphBuilder &builder, TransposeOp op) {
  Value input = op.getInput();
  if (llvm::is_sorted(op.getAxes()))
    return input;
  if (auto inner = input.getDefiningOp<TransposeOp>())
    return builder.transpose(inner.getInput(), pick(inner.getAxes(), op.getAxes()));

  Shape destination = invertPermutationVector(op.getAxes());
  if (auto inner = input.getDefiningOp<BroadcastOp>()) {
    Shape moved = pick(destination, inner.getAxes());
    Shape ascending = moved;
    llvm::sort(ascending);
    Shape order = invertPermutationVector(placesIn(ascending, moved));
    return builder.broadcast(builder.transpose(inner.getInput(), order), shapeOf(op), ascending);
  }
  // With other uses, the contraction would be computed twice.
  if (auto inner = input.getDefiningOp<ContractOp>();
      inner && input.hasOneUse() && inner.getPart().empty()) {
    llvm::append_range(destination, llvm::seq<int64_t>(rankOf(op), inner.getLoopSizes().size()));
    builder.setOrigin(input);
    return builder.make<ContractOp>(op.getType(), inner.getLhs(),
                                    pick(destination, inner.getLhsLoops()), inner.getRhs(),
                                    pick(destination, inner.getRhsLoops()), inner.getLive(),
                                    mlir::ValueRange(), inner.getInt8Attr());
  }
  return {};
}

/// Where the axes of `from` lie in `to`, if that only has more axes of size 1.
std::optional<Shape> matchInsertedUnits(ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Shape axes;
  for (auto [axis, size] : llvm::enumerate(to)) {
    if (axes.size() < from.size() && from[axes.size()] == size)
      axes.push_back(static_cast<int64_t>(axis));
    else if (size != 1)
      return std::nullopt;
  }
  return axes.size() == from.size() ? std::optional(axes) : std::nullopt;
}

Value merge(GraphBuilder &builder, ReshapeOp op) {
  Value input = op.getInput();
  if (auto inner = input.getDefiningOp<ReshapeOp>())
    return builder.reshape(inner.getInput(), shapeOf(op));
  if (auto inner = input.getDefiningOp<BroadcastOp>()) {
    int64_t elements = typeOf(inner.getInput()).getNumElements();
    if (elements == typeOf(op).getNumElements())
      return builder.reshape(inner.getInput(), shapeOf(op));
    if (elements == 1)
      return builder.broadcastTo(builder.reshape(inner.getInput(), {}), shapeOf(op));
  }
  // As a broadcast, it can merge with other broadcasts and sink below elementwise ops.
  if (auto axes = matchInsertedUnits(shapeOf(input), shapeOf(op)))
    return builder.broadcast(input, shapeOf(op), *axes);
  return {};
}

/// A window that reads beyond a repeated axis needs its broadcast in memory. This drops the other
/// repeated axes first, which for the planes of a transposed convolution are most of it.
Value narrowBroadcast(GraphBuilder &builder, WindowOp op) {
  auto inner = op.getInput().getDefiningOp<BroadcastOp>();
  if (!inner)
    return {};
  Shape shape(shapeOf(inner)), stored(shape.size(), 1);
  for (auto [axis, size] : llvm::zip_equal(inner.getAxes(), shapeOf(inner.getInput())))
    stored[axis] = size;
  Indices indices(op.getMap().getResults());
  for (auto [index, size, least] : llvm::zip_equal(indices, shape, stored))
    if (least < size && staysInside(index, shapeOf(op), size)) {
      index = builder.getAffineConstantExpr(0);
      size = 1;
    }
  if (shape == stored || ArrayRef(shape) == shapeOf(inner))
    return {};
  return builder.window(builder.broadcast(inner.getInput(), shape, inner.getAxes()), shapeOf(op),
                        indices);
}

Value merge(GraphBuilder &builder, WindowOp op) {
  bool keepsAll = op.getMap().isIdentity() && op.getInput().getType() == op.getType();
  return keepsAll ? op.getInput() : narrowBroadcast(builder, op);
}

Value merge(GraphBuilder &builder, ContractOp op) {
  auto untranspose = [](Value operand, ArrayRef<int64_t> loops) {
    auto transpose = operand.getDefiningOp<TransposeOp>();
    if (!transpose)
      return std::pair(operand, Shape(loops));
    return std::pair(Value(transpose.getInput()),
                     pick(loops, invertPermutationVector(transpose.getAxes())));
  };
  auto [lhs, lhsLoops] = untranspose(op.getLhs(), op.getLhsLoops());
  auto [rhs, rhsLoops] = untranspose(op.getRhs(), op.getRhsLoops());
  if ((lhs == op.getLhs() && rhs == op.getRhs()) || !op.getPart().empty())
    return {};
  return builder.make<ContractOp>(op.getType(), lhs, lhsLoops, rhs, rhsLoops, op.getLive(),
                                  mlir::ValueRange(), op.getInt8Attr());
}

} // namespace

Value mergeViews(GraphBuilder &builder, mlir::Operation *op) {
  return llvm::TypeSwitch<mlir::Operation *, Value>(op)
      .Case<BroadcastOp, TransposeOp, ReshapeOp, WindowOp, ContractOp>(
          [&](auto typed) { return merge(builder, typed); })
      .Default([](mlir::Operation *) { return Value(); });
}

Value sinkBroadcasts(GraphBuilder &builder, ElementwiseOp op) {
  // The size that the operands need along each axis, or 0 if none of them has the axis.
  ArrayRef<int64_t> shape = shapeOf(op->getResult(0));
  Shape needed(shape.size(), 0);
  for (Value operand : op->getOperands()) {
    if (auto broadcast = operand.getDefiningOp<BroadcastOp>()) {
      for (auto [axis, size] : llvm::zip_equal(broadcast.getAxes(), shapeOf(broadcast.getInput())))
        needed[axis] = std::max(needed[axis], size);
    } else if (!reference::matchSplat(operand)) {
      return {};
    }
  }
  if (ArrayRef(needed) == shape || llvm::is_contained(shape, 0))
    return {};

  Shape axes = llvm::to_vector(llvm::seq(std::ssize(shape)));
  llvm::erase_if(axes, [&](int64_t axis) { return needed[axis] == 0; });
  Shape compact = pick(needed, axes);
  llvm::SmallVector<Value, 4> operands;
  for (Value operand : op->getOperands()) {
    auto broadcast = operand.getDefiningOp<BroadcastOp>();
    operands.push_back(
        broadcast
            ? builder.broadcast(broadcast.getInput(), compact, placesIn(axes, broadcast.getAxes()))
            : reference::createSplat(builder, *reference::matchSplat(operand), compact));
  }
  return builder.broadcast(withOperands(builder, op, operands), shape, axes);
}

} // namespace voltaic::vt
