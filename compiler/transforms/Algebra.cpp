// Constant folding, and the identities that hold for every value, -0 and NaN included.
#include "compiler/ir/Attributes.h"
#include "compiler/math/Composites.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/transforms/Rewrites.h"

#include <cmath>

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;
using reference::createSplat;
using reference::matchSplat;
using reference::Scalar;
using enum Elementwise;

namespace {

/// Larger tensors are cheaper to compute than to interpret and store in the artifact.
constexpr int64_t kMaxFoldedElements = 1024;

bool isSmall(Value tensor) { return typeOf(tensor).getNumElements() <= kMaxFoldedElements; }

Value foldSplats(GraphBuilder &builder, Operation *op) {
  llvm::SmallVector<Scalar, 4> scalars;
  for (Value operand : op->getOperands()) {
    std::optional<Scalar> splat = matchSplat(operand);
    if (!splat)
      return {};
    scalars.push_back(*splat);
  }
  Value result = op->getResult(0);
  if (llvm::isa<BroadcastOp, TransposeOp, ReshapeOp>(op))
    return createSplat(builder, scalars.front(), shapeOf(result));
  auto each = llvm::dyn_cast<ElementwiseOp>(op);
  if (!each)
    return {};
  Scalar value = applyElementwise(each.getKind(), scalars, dtypeOf(result));
  return createSplat(builder, value, shapeOf(result));
}

bool is(Value tensor, Scalar value) { return matchSplat(tensor) == value; }

std::optional<float> matchFloat(Value tensor) {
  std::optional<Scalar> splat = matchSplat(tensor);
  return splat && elementOf(tensor).isF32() ? std::optional(splat->asFloat()) : std::nullopt;
}

template <typename Op>
Value inputOf(Value tensor) {
  auto op = tensor.getDefiningOp<Op>();
  return op ? op.getInput() : Value();
}

Value matchNot(Value mask) {
  auto op = mask.getDefiningOp<XorOp>();
  return op && is(op.getRhs(), true) ? op.getLhs() : Value();
}

Value simplifyProduct(GraphBuilder &builder, Value x, Value y) {
  if (is(y, 1.0F) || is(y, 1))
    return x;
  if (is(y, 0))
    return y;
  return is(y, -1.0F) ? builder.apply(Neg, x) : Value();
}

Value simplifyQuotient(GraphBuilder &builder, Value x, Value y) {
  std::optional<float> divisor = matchFloat(y);
  llvm::APFloat inverse(0.0F);
  if (!divisor || !llvm::APFloat(*divisor).getExactInverse(&inverse))
    return {};
  return builder.apply(Mul, {x, builder.floatConstant(inverse.convertToFloat(), shapeOf(x))});
}

Value simplifyGatedProduct(GraphBuilder &builder, Value gate, Value y) {
  if (std::optional<float> known = matchFloat(gate))
    return *known == 0 ? builder.floatConstant(0, shapeOf(y)) : builder.apply(Mul, {gate, y});
  // Adding +0 within the FMA changes only the product of a zero gate, to +0.
  if (std::optional<float> known = matchFloat(y); known && std::isfinite(*known) && *known != 0)
    return builder.apply(Fma, {gate, y, builder.floatConstant(0, shapeOf(y))});
  return {};
}

Value simplifySelect(GraphBuilder &builder, SelectOp op) {
  if (is(op.getMask(), true) || op.getChosen() == op.getOther())
    return op.getChosen();
  if (is(op.getMask(), false))
    return op.getOther();
  if (Value opposite = matchNot(op.getMask()))
    return builder.apply(Select, {opposite, op.getOther(), op.getChosen()});
  return {};
}

/// "a < b, or one of them is NaN" is the opposite of b <= a, if the other cannot be NaN.
Value mergeNanTest(GraphBuilder &builder, Value x, Value y) {
  auto less = x.getDefiningOp<LtOp>();
  auto nanTest = y.getDefiningOp<NeOp>();
  if (!less || !nanTest || nanTest.getLhs() != nanTest.getRhs() ||
      !llvm::is_contained(less.getOperands(), nanTest.getLhs()))
    return {};
  auto other = matchFloat(less.getLhs() == nanTest.getLhs() ? less.getRhs() : less.getLhs());
  if (!other || std::isnan(*other))
    return {};
  Value ordered = builder.apply(Le, {less.getRhs(), less.getLhs()});
  return builder.apply(Xor, {ordered, builder.boolConstant(true, shapeOf(x))});
}

Value simplifyBits(GraphBuilder &builder, Elementwise kind, Value x, Value y) {
  if (is(y, 0) || is(y, false))
    return kind == And ? y : x;
  if (kind == Xor)
    return is(y, true) ? matchNot(x) : Value();
  if (is(y, -1) || is(y, true))
    return kind == And ? x : y;
  if (x == y)
    return x;
  return kind == Or ? mergeNanTest(builder, x, y) : Value();
}

} // namespace

Value foldConstants(GraphBuilder &builder, Operation *op) {
  // A pruned weight is never folded, because `vt-skip-zeros` has to recognise it.
  for (Value operand : op->getOperands())
    if (auto weight = operand.getDefiningOp<ConstantOp>();
        weight && weight->hasAttr(vt::kPrunedAttr))
      return {};
  if (auto iota = llvm::dyn_cast<IotaOp>(op); iota && shapeOf(iota)[iota.getAxis()] == 1)
    return builder.intConstant(0, shapeOf(iota));
  if (op->getNumOperands() == 0 || !llvm::all_of(op->getOperands(), [](Value operand) {
        return operand.getDefiningOp<ConstantOp>() != nullptr;
      }))
    return {};
  if (Value splat = foldSplats(builder, op))
    return splat;
  // A broadcast costs nothing at run time, and the batch analysis still needs `vt.batch`.
  if (llvm::isa<BroadcastOp, BatchOp>(op) || !isSmall(op->getResult(0)) ||
      !llvm::all_of(op->getOperands(), isSmall))
    return {};

  auto tensors = llvm::map_to_vector(op->getOperands(), [](Value operand) {
    return reference::Tensor::fromAttribute(operand.getDefiningOp<ConstantOp>().getValue());
  });
  std::optional<reference::Tensor> result = reference::evaluate(
      op, llvm::to_vector_of<const reference::Tensor *>(llvm::make_pointer_range(tensors)));
  return result ? builder.make<ConstantOp>(result->type, result->toAttribute()) : Value();
}

Value applyIdentities(GraphBuilder &builder, ElementwiseOp op) {
  Elementwise kind = op.getKind();
  Value x = op->getOperand(0);
  Value y = op->getNumOperands() > 1 ? op->getOperand(1) : Value();

  bool commutes = llvm::is_contained({Add, Mul, Eq, Ne, And, Or, Xor}, kind);
  if (commutes && matchSplat(x) && !matchSplat(y))
    return builder.apply(kind, {y, x});

  switch (kind) {
  case Add: // Only -0 is neutral: -0 + +0 is +0.
    if (Value negated = inputOf<NegOp>(y))
      return builder.apply(Sub, {x, negated});
    return is(y, -0.0F) || is(y, 0) ? x : Value();
  case Sub:
    if (Value negated = inputOf<NegOp>(y))
      return builder.apply(Add, {x, negated});
    return is(y, 0.0F) || is(y, 0) ? x : Value();
  case Mul:
    return simplifyProduct(builder, x, y);
  case Div:
    return simplifyQuotient(builder, x, y);
  case GatedMul:
    return simplifyGatedProduct(builder, x, y);
  case Neg:
    return inputOf<NegOp>(x);
  case Bitcast:
    return inputOf<BitcastOp>(x);
  case StopGradient:
  case WithGradientOf:
    return x;
  case Select:
    return simplifySelect(builder, llvm::cast<SelectOp>(op.getOperation()));
  case And:
  case Or:
  case Xor:
    return simplifyBits(builder, kind, x, y);
  case Shl:
  case Shr:
  case Sar:
    return is(y, 0) ? x : Value();
  default:
    return {};
  }
}

} // namespace voltaic::vt
