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

Scalar withBits(Element element, uint32_t bits) {
  Scalar result(bits);
  result.element = element;
  return result;
}

} // namespace

Element classify(mlir::Type element) {
  if (element.isF32())
    return Element::Float;
  return element.isInteger(1) ? Element::Bool : Element::Int;
}

Scalar::Scalar(double value, Element element)
    : Scalar(element == Element::Float ? Scalar(static_cast<float>(value))
             : element == Element::Int ? Scalar(truncateAndSaturate(value))
                                       : Scalar(value != 0)) {}

double Scalar::asDouble() const {
  return element == Element::Float ? static_cast<double>(asFloat()) : asInt();
}

Scalar applyBasic(Elementwise kind, llvm::ArrayRef<Scalar> operands, Element convertTo) {
  constexpr uint32_t kSignBit = 0x80000000;
  Scalar a = operands.front();
  Scalar b = operands.size() > 1 ? operands[1] : a;
  float x = a.asFloat();
  float y = b.asFloat();
  bool isFloat = a.element == Element::Float;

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
    return withBits(Element::Float, a.bits ^ kSignBit);
  case Elementwise::Abs:
    return withBits(Element::Float, a.bits & ~kSignBit);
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
    return withBits(isFloat ? Element::Int : Element::Float, a.bits);
  default:
    llvm_unreachable("not a basic kind");
  }
}

std::optional<Scalar> matchSplat(mlir::Value tensor) {
  auto constant = tensor.getDefiningOp<vt::ConstantOp>();
  if (!constant || !constant.getValue().isSplat())
    return std::nullopt;
  Element element = classify(vt::elementOf(tensor));
  llvm::APInt bits = element == Element::Float
                         ? constant.getValue().getSplatValue<llvm::APFloat>().bitcastToAPInt()
                         : constant.getValue().getSplatValue<llvm::APInt>();
  return withBits(element, bits.getZExtValue());
}

mlir::Value createSplat(vt::GraphBuilder &builder, Scalar value, llvm::ArrayRef<int64_t> shape) {
  if (value.element == Element::Float)
    return builder.floatConstant(value.asFloat(), shape);
  if (value.element == Element::Int)
    return builder.intConstant(value.asInt(), shape);
  return builder.boolConstant(value.bits != 0, shape);
}

} // namespace voltaic::reference
