#include "compiler/math/Scalar.h"

#include <cmath>
#include <limits>

namespace voltaic::reference {

using vt::Elementwise;

namespace {

int32_t truncateAndSaturate(double value) {
  using Limits = std::numeric_limits<int32_t>;
  if (std::isnan(value))
    return 0;
  return static_cast<int32_t>(std::clamp<double>(value, Limits::min(), Limits::max()));
}

Scalar withBits(DType element, uint32_t bits) {
  Scalar result(bits);
  result.element = element;
  return result;
}

} // namespace

Scalar::Scalar(double value, DType element)
    : Scalar(element == DType::F32   ? Scalar(static_cast<float>(value))
             : element == DType::I32 ? Scalar(truncateAndSaturate(value))
                                     : Scalar(value != 0)) {}

double Scalar::asDouble() const {
  return element == DType::F32 ? static_cast<double>(asFloat()) : asInt();
}

Scalar applyBasic(Elementwise kind, llvm::ArrayRef<Scalar> operands, DType convertTo) {
  constexpr uint32_t kSignBit = 0x80000000;
  Scalar a = operands.front();
  Scalar b = operands.size() > 1 ? operands[1] : a;
  float x = a.asFloat();
  float y = b.asFloat();
  bool isFloat = a.element == DType::F32;

  switch (kind) {
  case Elementwise::Add:
    return isFloat ? Scalar(x + y) : Scalar(a.bits + b.bits);
  case Elementwise::Sub:
    return isFloat ? Scalar(x - y) : Scalar(a.bits - b.bits);
  case Elementwise::Mul:
    return isFloat ? Scalar(x * y) : Scalar(a.bits * b.bits);
  case Elementwise::Div:
    return x / y;
  // IEEE-754 defines the next three exactly, so every libm agrees on them.
  case Elementwise::Fma:
    return std::fma(x, y, operands[2].asFloat());
  case Elementwise::Sqrt:
    return std::sqrt(x);
  case Elementwise::Floor:
    return std::floor(x);
  case Elementwise::Neg:
    return withBits(DType::F32, a.bits ^ kSignBit);
  case Elementwise::Abs:
    return withBits(DType::F32, a.bits & ~kSignBit);
  case Elementwise::Eq:
    return a.asDouble() == b.asDouble();
  case Elementwise::Ne:
    return a.asDouble() != b.asDouble();
  case Elementwise::Lt:
    return a.asDouble() < b.asDouble();
  case Elementwise::Le:
    return a.asDouble() <= b.asDouble();
  case Elementwise::Select:
    return a.bits ? b : operands[2];
  case Elementwise::And:
    return withBits(a.element, a.bits & b.bits);
  case Elementwise::Or:
    return withBits(a.element, a.bits | b.bits);
  case Elementwise::Xor:
    return withBits(a.element, a.bits ^ b.bits);
  case Elementwise::Shl:
    return a.bits << (b.bits & 31);
  case Elementwise::Shr:
    return a.bits >> (b.bits & 31);
  case Elementwise::Sar:
    return a.asInt() >> (b.bits & 31);
  case Elementwise::Copy:
    return a;
  case Elementwise::Convert:
    return {a.asDouble(), convertTo};
  case Elementwise::Bitcast:
    return withBits(isFloat ? DType::I32 : DType::F32, a.bits);
  default:
    llvm_unreachable("not a basic kind");
  }
}

std::optional<Scalar> matchSplat(mlir::Value tensor) {
  auto constant = tensor.getDefiningOp<vt::ConstantOp>();
  if (!constant || !constant.getValue().isSplat())
    return std::nullopt;
  DType element = vt::dtypeOf(tensor);
  llvm::APInt bits = element == DType::F32
                         ? constant.getValue().getSplatValue<llvm::APFloat>().bitcastToAPInt()
                         : constant.getValue().getSplatValue<llvm::APInt>();
  return withBits(element, bits.getZExtValue());
}

mlir::Value createSplat(vt::GraphBuilder &builder, Scalar value, llvm::ArrayRef<int64_t> shape) {
  if (value.element == DType::F32)
    return builder.floatConstant(value.asFloat(), shape);
  if (value.element == DType::I32)
    return builder.intConstant(value.asInt(), shape);
  return builder.boolConstant(value.bits != 0, shape);
}

} // namespace voltaic::reference
