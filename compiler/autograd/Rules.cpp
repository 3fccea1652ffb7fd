#include "compiler/autograd/Rules.h"

#include "compiler/analysis/BatchAnalysis.h"
#include "compiler/ir/Indices.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numbers>

namespace voltaic::vt {

using llvm::ArrayRef;
using mlir::Value;
using enum Elementwise;

namespace {

Value pullBackElementwise(GraphBuilder &b, ElementwiseOp op, unsigned operand, Value dy) {
  auto f = [&](Elementwise kind, auto... operands) { return b.apply(kind, {Value(operands)...}); };
  auto number = [&](float value) { return b.floatConstant(value, shapeOf(dy)); };
  auto reciprocal = [&](Value value) { return f(Div, number(1), value); };
  // A zero gradient stays zero whatever the slope, so a branch that was not taken gives no NaN.
  auto times = [&](Value slope) { return f(GatedMul, dy, slope); };
  auto where = [&](Value mask, bool holds) {
    return holds ? f(Select, mask, dy, number(0)) : f(Select, mask, number(0), dy);
  };

  bool first = operand == 0;
  Value x = op->getOperand(0);
  Value rhs = op->getNumOperands() > 1 ? op->getOperand(1) : Value();
  Value y = op->getResult(0);

  switch (op.getKind()) {
  case Add:
  case Copy:
    return dy;
  case WithGradientOf:
    return first ? Value() : dy;
  case Sub:
    return first ? dy : f(Neg, dy);
  case Neg:
    return f(Neg, dy);
  case Mul:
  case GatedMul:
  case Fma:
    return operand == 2 ? dy : times(first ? rhs : x);
  case Div:
    return times(first ? reciprocal(rhs) : f(Neg, f(Div, y, rhs)));
  case Sqrt:
    return times(f(Div, number(0.5F), y));
  case Abs: {
    Value positive = where(f(Lt, number(0), x), true);
    Value negated = f(Neg, dy);
    return f(Select, f(Lt, x, number(0)), negated, positive);
  }
  case Select:
    return where(x, operand == 1);
  case Max:
  case Min: {
    Value wins = op.getKind() == Max ? f(Lt, rhs, x) : f(Lt, x, rhs);
    return where(f(Or, wins, f(Ne, x, x)), first);
  }
  case Exp:
    return times(y);
  case Expm1: // y + 1 would cancel for negative x.
    return times(f(Exp, x));
  case Log:
    return times(reciprocal(x));
  case Log1p:
    return times(reciprocal(f(Add, x, number(1))));
  case Tanh: {
    Value minusY = f(Neg, y);
    return times(f(Fma, minusY, y, number(1)));
  }
  case Erf: {
    Value bell = f(Exp, f(Neg, f(Mul, x, x)));
    return times(f(Mul, bell, number(2 * std::numbers::inv_sqrtpi_v<float>)));
  }
  case Sin:
    return times(f(Cos, x));
  case Cos:
    return times(f(Neg, f(Sin, x)));
  case Pow: {
    // Both slopes are kept finite at x = 0: that of x^0, and that of 0^rhs.
    if (first)
      return times(f(GatedMul, rhs, f(Pow, x, f(Sub, rhs, number(1)))));
    Value isZero = f(Eq, x, number(0));
    return times(f(Mul, y, f(Log, f(Select, isZero, number(1), x))));
  }
  case Floor:
  case StopGradient:
  // The rest have no f32 result, or no f32 operand.
  case Eq:
  case Ne:
  case Lt:
  case Le:
  case And:
  case Or:
  case Xor:
  case Shl:
  case Shr:
  case Sar:
  case Convert:
  case Bitcast:
  case Threefry0:
  case Threefry1:
    return {};
  }
  llvm_unreachable("unknown kind");
}

Value pullBackBroadcast(GraphBuilder &b, BroadcastOp op, Value dy) {
  Shape stretched(rankOf(dy), 1);
  for (auto [axis, size] : llvm::zip_equal(op.getAxes(), shapeOf(op.getInput())))
    stretched[axis] = size;
  Shape repeated = llvm::filter_to_vector(
      llvm::seq(rankOf(dy)), [&](int64_t axis) { return stretched[axis] != shapeOf(dy)[axis]; });
  return b.reshape(b.sum(dy, repeated), shapeOf(op.getInput()));
}

Value pullBackReduce(GraphBuilder &b, ReduceOp op, Value dy) {
  Value x = op.getInput();
  Shape kept = llvm::to_vector(llvm::seq(rankOf(x)));
  llvm::erase_if(kept, [&](int64_t axis) { return llvm::is_contained(op.getAxes(), axis); });
  auto spread = [&](Value reduced) { return b.broadcast(reduced, shapeOf(x), kept); };
  if (op.getKind() != Reduction::Max)
    return op.getLive() ? zeroBeyond(b, spread(dy), op.getAxes().front(), op.getLive())
                        : spread(dy);

  // The greatest terms share the gradient. If there are NaNs, those are the greatest.
  Value equal = b.apply(Eq, {x, spread(op)});
  Value greatest = b.apply(Or, {equal, b.apply(Ne, {x, x})});
  Value ties = b.sum(b.convert(greatest, b.getF32Type()), op.getAxes());
  Value share = spread(b.apply(Div, {dy, ties}));
  return b.apply(Select, {greatest, share, b.floatConstant(0, shapeOf(x))});
}

/// The gradient is a contraction too. Its result has the operand's loops, and it sums over those
/// that only the other operand has. In an int8 product, that other operand is the narrow factor.
Value pullBackContract(GraphBuilder &b, ContractOp op, unsigned operand, Value dy) {
  bool first = operand == 0;
  ArrayRef<int64_t> own = first ? op.getLhsLoops() : op.getRhsLoops();
  Shape order(own);
  for (int64_t loop : llvm::seq(rankOf(dy)))
    if (!llvm::is_contained(own, loop))
      order.push_back(loop);
  Shape renamed = mlir::invertPermutationVector(order);

  ArrayRef<int64_t> dyLoops = ArrayRef(renamed).take_front(rankOf(dy));
  Shape otherLoops = llvm::map_to_vector(first ? op.getRhsLoops() : op.getLhsLoops(),
                                         [&](int64_t loop) { return renamed[loop]; });
  Value dx = first ? b.contract(dy, dyLoops, op.getRhs(), otherLoops, std::ssize(own))
                   : b.contract(op.getLhs(), otherLoops, dy, dyLoops, std::ssize(own));
  if (op.getInt8() && order.size() > own.size())
    dx.getDefiningOp<ContractOp>().setInt8(first ? Factor::Rhs : Factor::Lhs);
  return op.getLive() ? zeroBeyond(b, dx, renamed[rankOf(dy)], op.getLive()) : dx;
}

} // namespace

mlir::FailureOr<Value> pullBack(GraphBuilder &b, mlir::Operation *op, unsigned operand, Value dy) {
  return llvm::TypeSwitch<mlir::Operation *, mlir::FailureOr<Value>>(op)
      .Case([&](ElementwiseOp each) { return pullBackElementwise(b, each, operand, dy); })
      .Case([&](BroadcastOp broadcast) { return pullBackBroadcast(b, broadcast, dy); })
      .Case([&](TransposeOp transpose) {
        return b.transpose(dy, mlir::invertPermutationVector(transpose.getAxes()));
      })
      .Case([&](ReshapeOp reshape) { return b.reshape(dy, shapeOf(reshape.getInput())); })
      .Case([&](WindowOp window) -> mlir::FailureOr<Value> {
        if (!llvm::all_of(window.getMap().getResults(), isLinear))
          return window.emitOpError("has no derivative, as its map is not linear");
        return pullBackWindow(b, window, dy);
      })
      .Case([&](SpreadOp spread) {
        return b.window(dy, shapeOf(spread.getInput()), spread.getMap().getResults());
      })
      .Case([&](GatherOp gather) {
        int64_t shared = gather.getSharedAttr().getInt();
        return b.scatterAdd(dy, gather.getIds(), shapeOf(gather.getTable())[shared], shared);
      })
      .Case([&](ScatterAddOp scatter) {
        int64_t shared = scatter.getSharedAttr().getInt();
        Value dx = b.gather(dy, scatter.getIds(), shared);
        return scatter.getLive() ? zeroBeyond(b, dx, shared, scatter.getLive()) : dx;
      })
      .Case([&](ReduceOp reduce) { return pullBackReduce(b, reduce, dy); })
      .Case([&](ContractOp contract) { return pullBackContract(b, contract, operand, dy); })
      .Case([&](BatchOp) { return dy; })
      .Default([](mlir::Operation *other) -> mlir::LogicalResult {
        return other->emitOpError("has no derivative");
      });
}

} // namespace voltaic::vt
