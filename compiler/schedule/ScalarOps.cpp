#include "compiler/schedule/ScalarOps.h"

#include "compiler/math/Composites.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Utils/StaticValueUtils.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using FloatTest = arith::CmpFPredicate;
using IntTest = arith::CmpIPredicate;

Value intConstant(ImplicitLocOpBuilder &b, int32_t value) {
  return arith::ConstantOp::create(b, b.getI32IntegerAttr(value));
}

template <typename FloatOp, typename IntOp>
Value arithmetic(ImplicitLocOpBuilder &b, ValueRange x) {
  if (x[0].getType().isF32())
    return FloatOp::create(b, x[0], x[1]);
  return IntOp::create(b, x[0], x[1]);
}

Value compare(ImplicitLocOpBuilder &b, FloatTest floatTest, IntTest intTest, ValueRange x) {
  if (x[0].getType().isF32())
    return arith::CmpFOp::create(b, floatTest, x[0], x[1]);
  return arith::CmpIOp::create(b, intTest, x[0], x[1]);
}

template <typename ShiftOp>
Value shift(ImplicitLocOpBuilder &b, ValueRange x) {
  return ShiftOp::create(b, x[0], arith::AndIOp::create(b, x[1], intConstant(b, 31)));
}

// Processors convert values out of range differently, so those are saturated explicitly.
Value truncate(ImplicitLocOpBuilder &b, Value x) {
  Value result = arith::FPToSIOp::create(b, b.getI32Type(), x);
  auto replaceWhere = [&](FloatTest test, float bound, int32_t replacement) {
    Value limit = arith::ConstantOp::create(b, b.getF32FloatAttr(bound));
    Value mask = arith::CmpFOp::create(b, test, x, limit);
    result = arith::SelectOp::create(b, mask, intConstant(b, replacement), result);
  };
  replaceWhere(FloatTest::OGE, 0x1p31F, std::numeric_limits<int32_t>::max());
  replaceWhere(FloatTest::OLE, -0x1p31F, std::numeric_limits<int32_t>::min());
  replaceWhere(FloatTest::UNO, 0, 0);
  return result;
}

Value convert(ImplicitLocOpBuilder &b, Value x, Type to) {
  if (x.getType().isInteger(1))
    x = arith::ExtUIOp::create(b, b.getI32Type(), x);
  if (x.getType() == to)
    return x;
  return to.isF32() ? arith::SIToFPOp::create(b, to, x) : truncate(b, x);
}

Value buildBasicOp(ImplicitLocOpBuilder &b, vt::Elementwise kind, ValueRange x, Type resultType) {
  using enum vt::Elementwise;
  switch (kind) {
  case Add:
    return arithmetic<arith::AddFOp, arith::AddIOp>(b, x);
  case Sub:
    return arithmetic<arith::SubFOp, arith::SubIOp>(b, x);
  case Mul:
    return arithmetic<arith::MulFOp, arith::MulIOp>(b, x);
  case Div:
    return arith::DivFOp::create(b, x[0], x[1]);
  case Fma:
    return math::FmaOp::create(b, x[0], x[1], x[2]);
  case Sqrt:
    return math::SqrtOp::create(b, x[0]);
  case Neg:
    return arith::NegFOp::create(b, x[0]);
  case Abs:
    return math::AbsFOp::create(b, x[0]);
  case Floor:
    return math::FloorOp::create(b, x[0]);
  case Eq:
    return compare(b, FloatTest::OEQ, IntTest::eq, x);
  case Ne:
    return compare(b, FloatTest::UNE, IntTest::ne, x);
  case Lt:
    return compare(b, FloatTest::OLT, IntTest::slt, x);
  case Le:
    return compare(b, FloatTest::OLE, IntTest::sle, x);
  case Select:
    return arith::SelectOp::create(b, x[0], x[1], x[2]);
  case And:
    return arith::AndIOp::create(b, x[0], x[1]);
  case Or:
    return arith::OrIOp::create(b, x[0], x[1]);
  case Xor:
    return arith::XOrIOp::create(b, x[0], x[1]);
  case Shl:
    return shift<arith::ShLIOp>(b, x);
  case Shr:
    return shift<arith::ShRUIOp>(b, x);
  case Sar:
    return shift<arith::ShRSIOp>(b, x);
  case Copy:
    return x[0];
  case Convert:
    return convert(b, x[0], resultType);
  case Bitcast:
    return arith::BitcastOp::create(b, resultType, x[0]);
  default:
    llvm_unreachable("not a basic kind");
  }
}

} // namespace

ScalarOpBuilder::Definition::Definition(vt::Elementwise kind, ValueRange operands) {
  // The definition is traced once, on scalar tensors.
  Block trace;
  vt::GraphBuilder builder(operands.front().getLoc(), operands.front().getContext());
  builder.setInsertionPointToEnd(&trace);
  DenseMap<Value, unsigned> numbers;
  SmallVector<reference::Term, 4> terms;
  for (Value operand : operands) {
    Value tensor =
        trace.addArgument(RankedTensorType::get({}, operand.getType()), operand.getLoc());
    numbers.try_emplace(tensor, numbers.size());
    terms.emplace_back(builder, tensor);
  }
  Value traced = reference::expand(kind, terms).materialize(builder, {});
  for (Operation &op : trace) {
    numbers.try_emplace(op.getResult(0), numbers.size());
    Step &step = steps.emplace_back();
    step.type = vt::elementOf(op.getResult(0));
    if (auto constant = dyn_cast<vt::ConstantOp>(op))
      step.constant = cast<TypedAttr>(constant.getValue().getSplatValue<Attribute>());
    else
      step.kind = cast<vt::ElementwiseOp>(op).getKind();
    for (Value operand : op.getOperands())
      step.operands.push_back(numbers.at(operand));
  }
  result = numbers.at(traced);
}

Value ScalarOpBuilder::build(ImplicitLocOpBuilder &b, vt::Elementwise kind, ValueRange operands,
                             Type resultType) {
  if (vt::isBasic(kind))
    return buildBasicOp(b, kind, operands, resultType);
  const Definition &definition =
      definitions.try_emplace({kind, resultType.isF32()}, kind, operands).first->second;
  const bool isThreefry = kind == vt::Elementwise::Threefry0 || kind == vt::Elementwise::Threefry1;
  if (isThreefry && !lastThreefry.empty() &&
      lastThreefry.back().getParentBlock() == b.getInsertionBlock() &&
      getAsOpFoldResult(operands) ==
          getAsOpFoldResult(ValueRange(lastThreefry).take_front(operands.size())))
    return lastThreefry[definition.result];

  SmallVector<Value, 0> values(operands);
  for (const Definition::Step &step : definition.steps) {
    auto inputs = llvm::map_to_vector<3>(step.operands, [&](unsigned one) { return values[one]; });
    values.push_back(step.constant ? arith::ConstantOp::create(b, step.type, step.constant)
                                   : buildBasicOp(b, step.kind, inputs, step.type));
  }
  if (isThreefry)
    lastThreefry = values;
  return values[definition.result];
}

} // namespace voltaic::schedule
