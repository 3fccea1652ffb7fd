#include "compiler/schedule/ScalarOps.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>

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

} // namespace

Value buildScalarOp(ImplicitLocOpBuilder &b, vt::Elementwise kind, ValueRange x, Type resultType) {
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
    llvm_unreachable("composite primitives are expanded before fusion");
  }
}

} // namespace voltaic::schedule
