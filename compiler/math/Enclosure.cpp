#include "compiler/math/Enclosure.h"

#include "compiler/math/Composites.h"

#include <cmath>
#include <limits>

namespace voltaic::reference {
namespace {

using FloatLimits = std::numeric_limits<float>;

/// Turns a value's bits into its rank, and a rank back into the bits.
int32_t swapRank(int32_t word, DType element) {
  return element == DType::F32 && word < 0 ? word ^ INT32_MAX : word;
}

int32_t rankInOrder(Scalar value) { return swapRank(value.asInt(), value.element); }

/// Whether the extremes lie at corners. Integers wrap, equality may hold anywhere between two
/// corners, and an approximated function may step back by a rounding error.
bool isMonotonic(vt::Elementwise kind, llvm::ArrayRef<Enclosure> operands) {
  using enum vt::Elementwise;
  // These powers are a product, a quotient or a square root.
  if (kind == Pow)
    return llvm::any_of(std::array{2.0F, -1.0F, 0.5F, -0.5F},
                        [&](float exponent) { return operands[1].only() == Scalar(exponent); });
  if (operands[0].element == DType::I32)
    return llvm::is_contained({Convert, Lt, Le, Max, Min}, kind);
  return (vt::isBasic(kind) && !llvm::is_contained({Bitcast, Eq, Ne}, kind)) ||
         llvm::is_contained({Max, Min, GatedMul}, kind);
}

/// Calls `visit` with each way to take one of the corners of every operand.
void forEachCorner(llvm::ArrayRef<Enclosure> operands, bool isSquare,
                   llvm::SmallVector<Scalar, 3> &chosen, llvm::function_ref<void()> visit) {
  if (chosen.size() == operands.size())
    return visit();
  for (Scalar corner : isSquare &&chosen.size() == 1 ? llvm::SmallVector<Scalar>{chosen.front()}
                                                     : operands[chosen.size()].corners()) {
    chosen.push_back(corner);
    forEachCorner(operands, isSquare, chosen, visit);
    chosen.pop_back();
  }
}

} // namespace

Enclosure::Enclosure(Scalar lowest, Scalar highest) : element(lowest.element) {
  add(lowest);
  add(highest);
}

Enclosure Enclosure::everything(DType element) {
  if (element != DType::F32)
    return element == DType::Bool ? Enclosure(false, true) : Enclosure(INT32_MIN, INT32_MAX);
  Enclosure all(-FloatLimits::infinity(), FloatLimits::infinity());
  all.mayBeNan = true;
  return all;
}

void Enclosure::add(Scalar value) {
  if (std::isnan(value.asDouble())) {
    mayBeNan = true;
    return;
  }
  lowest = std::min(lowest, rankInOrder(value));
  highest = std::max(highest, rankInOrder(value));
}

void Enclosure::add(const Enclosure &other) {
  lowest = std::min(lowest, other.lowest);
  highest = std::max(highest, other.highest);
  mayBeNan |= other.mayBeNan;
}

bool Enclosure::contains(const Enclosure &other) const {
  return lowest <= other.lowest && other.highest <= highest && (mayBeNan || !other.mayBeNan);
}

std::optional<Scalar> Enclosure::only() const {
  return lowest == highest && !mayBeNan ? std::optional(corners().front()) : std::nullopt;
}

Enclosure Enclosure::finitePart() const {
  Enclosure finite(element);
  for (Scalar corner : corners())
    if (std::isfinite(corner.asDouble()))
      finite.add(corner);
  return finite;
}

llvm::SmallVector<Scalar> Enclosure::corners() const {
  llvm::SmallVector<Scalar> found;
  auto take = [&](int32_t rank) {
    Scalar value(swapRank(rank, element));
    value.element = element;
    if (lowest <= rank && rank <= highest && !llvm::is_contained(found, value))
      found.push_back(value);
  };
  take(lowest);
  take(highest);
  if (element == DType::F32)
    for (float size : {0.0F, FloatLimits::denorm_min(), FloatLimits::max()}) {
      take(rankInOrder(size));
      take(rankInOrder(-size));
    }
  if (mayBeNan)
    found.push_back(FloatLimits::quiet_NaN());
  return found;
}

Enclosure enclose(vt::Elementwise kind, llvm::ArrayRef<Enclosure> operands, DType result,
                  bool isSquare) {
  using enum vt::Elementwise;
  Enclosure found(result);
  if (kind == Select) {
    for (bool holds : {true, false})
      if (operands[0].contains(holds))
        found.add(operands[holds ? 1 : 2]);
    return found;
  }
  auto isPoint = [](const Enclosure &operand) {
    return operand.only() ||
           (operand.element == DType::F32 && Enclosure(-0.0F, 0.0F).contains(operand));
  };
  if (!isMonotonic(kind, operands) && !llvm::all_of(operands, isPoint))
    return Enclosure::everything(result);
  llvm::SmallVector<Scalar, 3> chosen;
  forEachCorner(operands, isSquare && (kind == Mul || kind == Fma), chosen,
                [&] { found.add(applyElementwise(kind, chosen, result)); });
  return found;
}

} // namespace voltaic::reference
