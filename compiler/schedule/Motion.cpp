#include "compiler/schedule/Motion.h"

#include "compiler/schedule/Storage.h"

#include <numeric>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// How an index changes from lane to lane.
struct Drift {
  /// 0 or 1, or nothing for any other pattern.
  std::optional<int64_t> step;
  /// Divides the first lane's index.
  int64_t divisor = 1;
};

Drift driftOf(AffineExpr index, const vt::Access &access, int64_t loop, int64_t lanes) {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {0, std::abs(constant.getValue())};
  if (isa<AffineSymbolExpr>(index))
    return llvm::is_contained(access.lookupLoops, loop) ? Drift{} : Drift{0};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index.isFunctionOfDim(loop) ? Drift{1, lanes} : Drift{0};

  Drift lhs = driftOf(binary.getLHS(), access, loop, lanes);
  Drift rhs = driftOf(binary.getRHS(), access, loop, lanes);
  if (!lhs.step || !rhs.step || *lhs.step + *rhs.step > 1)
    return {};
  if (index.getKind() == AffineExprKind::Add)
    return {*lhs.step + *rhs.step, std::gcd(lhs.divisor, rhs.divisor)};
  if (index.getKind() == AffineExprKind::Mul)
    return lhs.step == 0 ? Drift{0, lhs.divisor * rhs.divisor} : Drift{};
  if (lhs.step == 1 && std::gcd(lhs.divisor, rhs.divisor) % lanes != 0)
    return {};
  if (index.getKind() == AffineExprKind::Mod)
    return {lhs.step, std::gcd(lhs.divisor, rhs.divisor)};
  return {0};
}

} // namespace

Motion motionOf(const vt::Access &access, int64_t loop, int64_t lanes) {
  Motion motion;
  if (loop == vt::kNoLoop)
    return motion;
  ArrayRef<int64_t> shape = vt::shapeOf(access.tensor);
  for (int64_t axis : llvm::seq(std::ssize(shape))) {
    Drift drift = driftOf(access.indices[axis], access, loop, lanes);
    if (drift.step == 0)
      continue;
    bool isAligned = drift.divisor % lanes == 0;
    if (!drift.step || motion.kind != Motion::Still || shape[axis] == 1 ||
        (!isAligned && axis != lastLongAxis(shape)))
      return {Motion::Scattered};
    motion = {isAligned ? Motion::Aligned : Motion::Unaligned, axis};
  }
  return motion;
}

} // namespace voltaic::schedule
