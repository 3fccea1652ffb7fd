#include "compiler/schedule/AccessPattern.h"

#include "compiler/ir/Tiles.h"
#include "compiler/schedule/Storage.h"

#include <numeric>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// How an index changes from lane to lane.
struct LaneStride {
  /// The difference between neighbouring lanes if it is 0 or 1, and otherwise nothing.
  std::optional<int64_t> step;
  /// A number that is known to divide the first lane's index.
  int64_t divisor = 1;
};

LaneStride laneStrideOf(AffineExpr index, const vt::Access &access, int64_t loop, int64_t lanes) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {0, std::abs(constant.getValue())};
  if (isa<AffineSymbolExpr>(index))
    return llvm::is_contained(access.lookupLoops, loop) ? LaneStride{} : LaneStride{0};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index.isFunctionOfDim(loop) ? LaneStride{1, lanes} : LaneStride{0};

  LaneStride lhs = laneStrideOf(binary.getLHS(), access, loop, lanes);
  LaneStride rhs = laneStrideOf(binary.getRHS(), access, loop, lanes);
  if (!lhs.step || !rhs.step || *lhs.step + *rhs.step > 1)
    return {};
  if (index.getKind() == AffineExprKind::Add)
    return {*lhs.step + *rhs.step, std::gcd(lhs.divisor, rhs.divisor)};
  if (index.getKind() == AffineExprKind::Mul)
    return lhs.step == 0 ? LaneStride{0, lhs.divisor * rhs.divisor} : LaneStride{};
  if (lhs.step == 1 && std::gcd(lhs.divisor, rhs.divisor) % lanes != 0)
    return {};
  if (index.getKind() == AffineExprKind::Mod)
    return {lhs.step, std::gcd(lhs.divisor, rhs.divisor)};
  return {0};
}

} // namespace

VectorAccess vectorAccessOf(const vt::Access &access, int64_t loop, int64_t lanes) {
  VectorAccess found;
  if (loop == vt::kNoLoop)
    return found;
  ArrayRef<int64_t> shape = vt::shapeOf(access.tensor);
  for (int64_t axis : llvm::seq(std::ssize(shape))) {
    auto [step, divisor] = laneStrideOf(access.indices[axis], access, loop, lanes);
    if (step == 0)
      continue;
    bool isAligned = divisor % lanes == 0;
    if (!step || found.axis >= 0 || shape[axis] == 1 ||
        (!isAligned && axis != lastNonUnitAxis(shape)))
      return {AccessPattern::Gather};
    found = {isAligned ? AccessPattern::Aligned : AccessPattern::Unaligned, axis};
  }
  return found;
}

Addressing::Addressing(const vt::Access &access, ArrayRef<int64_t> loopSizes)
    : strides(loopSizes.size(), 0) {
  Storage storage = storageOf(vt::storedTypeOf(access.tensor));
  for (auto [axis, index, size, stride] :
       llvm::enumerate(access.indices, vt::shapeOf(access.tensor), storage.strides)) {
    bool isInnermost = std::cmp_equal(axis, storage.innermostAxis);
    int64_t betweenPanels = isInnermost && size > storage.panelWidth ? storage.panelStride : 0;
    bool mayBeOutOfBounds = !vt::staysInside(index, loopSizes, size);
    if (isInnermost && !access.isComputed(axis)) {
      innermostLoop = access.loops[axis];
      isPadded = storage.panelWidth != 0;
      panelStride = betweenPanels;
    } else if (mayBeOutOfBounds || betweenPanels != 0 || !vt::isLinear(index)) {
      computed.push_back({index, size, stride, betweenPanels, isInnermost, mayBeOutOfBounds});
      continue;
    }
    vt::LinearIndex linear(index, loopSizes.size());
    start += linear.start * stride;
    for (auto [total, step] : llvm::zip_equal(strides, linear.steps))
      total += step * stride;
  }
}

} // namespace voltaic::schedule
