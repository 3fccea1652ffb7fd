#include "compiler/ir/Indices.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

using llvm::divideFloorSigned;

int64_t constantIn(AffineExpr index) { return cast<AffineConstantExpr>(index).getValue(); }

/// Splits `index` into `factor * multiples + rest`.
std::pair<AffineExpr, AffineExpr> separateMultiples(AffineExpr index, int64_t factor) {
  AffineExpr zero = getAffineConstantExpr(0, index.getContext());
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return {zero + divideFloorSigned(constant.getValue(), factor),
            zero + llvm::mod(constant.getValue(), factor)};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (index.getKind() == AffineExprKind::Add) {
    auto [lhsMultiples, lhsRest] = separateMultiples(binary.getLHS(), factor);
    auto [rhsMultiples, rhsRest] = separateMultiples(binary.getRHS(), factor);
    return {lhsMultiples + rhsMultiples, lhsRest + rhsRest};
  }
  if (index.getKind() == AffineExprKind::Mul && constantIn(binary.getRHS()) % factor == 0)
    return {binary.getLHS() * (constantIn(binary.getRHS()) / factor), zero};
  return {zero, index};
}

/// Replaces each loop of size 1 with 0, and removes each division whose outcome the sizes decide.
AffineExpr simplify(AffineExpr index, ArrayRef<int64_t> sizes) {
  if (auto loop = dyn_cast<AffineDimExpr>(index); loop && sizes[loop.getPosition()] == 1)
    return getAffineConstantExpr(0, index.getContext());
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index;
  AffineExpr lhs = simplify(binary.getLHS(), sizes);
  AffineExpr rhs = simplify(binary.getRHS(), sizes);
  if (index.getKind() == AffineExprKind::Add)
    return lhs + rhs;
  if (index.getKind() == AffineExprKind::Mul) {
    auto sum = dyn_cast<AffineBinaryOpExpr>(lhs);
    if (lhs.getKind() == AffineExprKind::Add)
      return simplify(sum.getLHS() * rhs, sizes) + simplify(sum.getRHS() * rhs, sizes);
    return lhs * rhs;
  }

  int64_t divisor = constantIn(rhs);
  auto [multiples, rest] = separateMultiples(lhs, divisor);
  auto [lowest, highest] = rangeOf(rest, sizes);
  int64_t quotient = divideFloorSigned(lowest, divisor);
  bool isDecided = quotient == divideFloorSigned(highest, divisor);
  if (index.getKind() == AffineExprKind::Mod)
    return isDecided ? rest - quotient * divisor : rest % divisor;
  return isDecided ? multiples + quotient : multiples + rest.floorDiv(divisor);
}

/// The unsolved loop whose step in `index` is larger than all that the other unsolved loops can
/// add, so that a division recovers it.
std::optional<size_t> findLeadingLoop(const LinearIndex &index, ArrayRef<int64_t> sizes,
                                      ArrayRef<bool> isUnsolved) {
  auto reachOf = [&](size_t loop) {
    return isUnsolved[loop] ? std::abs(index.steps[loop]) * (sizes[loop] - 1) : 0;
  };
  int64_t reach = llvm::sum_of(llvm::map_range(llvm::seq(sizes.size()), reachOf));
  for (size_t loop : llvm::seq(sizes.size()))
    if (isUnsolved[loop] && std::abs(index.steps[loop]) > reach - reachOf(loop))
      return loop;
  return std::nullopt;
}

/// Solves loops for as long as some index determines one, and calls `solve` for each.
void eliminate(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes,
               MutableArrayRef<bool> isUnsolved,
               function_ref<void(size_t axis, size_t loop)> solve) {
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [axis, index] : llvm::enumerate(indices))
      while (auto loop = findLeadingLoop({index, sizes.size()}, sizes, isUnsolved)) {
        isUnsolved[*loop] = false;
        solve(axis, *loop);
        changed = true;
      }
}

SmallVector<bool> longLoops(ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector(sizes, [](int64_t size) { return size > 1; });
}

} // namespace

LinearIndex::LinearIndex(AffineExpr index, size_t loops) {
  SmallVector<int64_t, 8> point(loops, 0);
  start = evaluateIndex(index, point);
  for (int64_t &coordinate : point) {
    coordinate = 1;
    steps.push_back(evaluateIndex(index, point) - start);
    coordinate = 0;
  }
}

bool isLinear(AffineExpr index) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return !isa<AffineSymbolExpr>(index);
  return (index.getKind() == AffineExprKind::Add || index.getKind() == AffineExprKind::Mul) &&
         isLinear(binary.getLHS()) && isLinear(binary.getRHS());
}

int64_t evaluateIndex(AffineExpr index, ArrayRef<int64_t> point) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return point[loop.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return constantIn(index);
  int64_t lhs = evaluateIndex(binary.getLHS(), point);
  int64_t rhs = evaluateIndex(binary.getRHS(), point);
  if (index.getKind() == AffineExprKind::Add)
    return lhs + rhs;
  if (index.getKind() == AffineExprKind::Mul)
    return lhs * rhs;
  return index.getKind() == AffineExprKind::Mod ? llvm::mod(lhs, rhs) : divideFloorSigned(lhs, rhs);
}

Interval rangeOf(AffineExpr index, ArrayRef<int64_t> sizes) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return {0, sizes[loop.getPosition()] - 1};
  if (isa<AffineSymbolExpr>(index))
    return {INT32_MIN, INT32_MAX};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return {constantIn(index), constantIn(index)};
  auto [lowest, highest] = rangeOf(binary.getLHS(), sizes);
  Interval rhs = rangeOf(binary.getRHS(), sizes);
  if (index.getKind() == AffineExprKind::Add)
    return {lowest + rhs.lowest, highest + rhs.highest};
  int64_t factor = rhs.lowest;
  if (index.getKind() == AffineExprKind::Mul)
    return {std::min(lowest * factor, highest * factor),
            std::max(lowest * factor, highest * factor)};
  if (index.getKind() == AffineExprKind::Mod)
    return {0, factor - 1};
  return {divideFloorSigned(lowest, factor), divideFloorSigned(highest, factor)};
}

bool staysInside(AffineExpr index, ArrayRef<int64_t> sizes, int64_t limit) {
  auto [lowest, highest] = rangeOf(index, sizes);
  return lowest >= 0 && highest < limit;
}

bool staysInside(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes, ArrayRef<int64_t> shape) {
  return llvm::all_of_zip(indices, shape, [&](AffineExpr index, int64_t limit) {
    return staysInside(index, sizes, limit);
  });
}

int64_t liftOf(AffineBinaryOpExpr division, ArrayRef<int64_t> sizes) {
  int64_t lowest = rangeOf(division.getLHS(), sizes).lowest;
  return std::max<int64_t>(0, -divideFloorSigned(lowest, constantIn(division.getRHS())));
}

Indices compose(ArrayRef<AffineExpr> outer, ArrayRef<AffineExpr> inner, ArrayRef<int64_t> sizes) {
  return llvm::map_to_vector<4>(
      outer, [&](AffineExpr index) { return simplify(index.replaceDims(inner), sizes); });
}

SmallVector<int64_t> findTaps(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes) {
  SmallVector<bool> isUnsolved = longLoops(sizes);
  SmallVector<int64_t> taps;
  while (true) {
    eliminate(indices, sizes, isUnsolved, [](size_t, size_t) {});
    std::optional<int64_t> shortest;
    for (int64_t loop : llvm::seq(std::ssize(sizes)))
      if (isUnsolved[loop] && (!shortest || sizes[loop] <= sizes[*shortest]))
        shortest = loop;
    if (!shortest)
      break;
    isUnsolved[*shortest] = false;
    taps.push_back(*shortest);
  }
  llvm::sort(taps);
  return taps;
}

Inverse::Inverse(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes, ArrayRef<int64_t> shape,
                 MLIRContext *context)
    : loops(sizes.size(), getAffineConstantExpr(0, context)) {
  // Counting a loop of negative step from its far end makes every term of an index positive.
  SmallVector<LinearIndex> rows;
  for (auto [axis, index] : llvm::enumerate(indices)) {
    rows.emplace_back(index, sizes.size());
    remainders.push_back(getAffineDimExpr(axis, context) - rangeOf(index, sizes).lowest);
  }
  auto counted = [&](size_t axis, size_t loop, AffineExpr value) {
    return rows[axis].steps[loop] < 0 ? sizes[loop] - 1 - value : value;
  };
  SmallVector<bool> isUnsolved = longLoops(sizes);
  eliminate(indices, sizes, isUnsolved, [&](size_t solving, size_t loop) {
    auto stepIn = [&](size_t axis) { return std::abs(rows[axis].steps[loop]); };
    loops[loop] = counted(solving, loop, remainders[solving].floorDiv(stepIn(solving)));
    for (auto [axis, rest] : llvm::enumerate(remainders))
      rest = axis == solving ? rest % stepIn(axis)
                             : rest - counted(axis, loop, loops[loop]) * stepIn(axis);
  });
  for (AffineExpr &index : llvm::concat<AffineExpr>(loops, remainders))
    index = simplify(index, shape);
  llvm::erase(remainders, 0);
}

std::optional<Indices> indicesBeforeReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to,
                                            MLIRContext *context) {
  SmallVector<int64_t> toStrides = computeStrides(to);
  Indices indices;
  for (auto [size, stride] : llvm::zip_equal(from, computeStrides(from))) {
    AffineExpr &index = indices.emplace_back(getAffineConstantExpr(0, context));
    for (auto [axis, newSize, newStride] : llvm::enumerate(to, toStrides)) {
      int64_t end = stride * size;
      int64_t newEnd = newStride * newSize;
      if (size == 1 || newSize == 1 || newStride >= end || newEnd <= stride)
        continue;
      AffineExpr along = getAffineDimExpr(axis, context);
      if (newStride % stride == 0 && end % newEnd == 0)
        index = index + along * (newStride / stride);
      else if (stride % newStride == 0 && newEnd % end == 0)
        index = simplify(along.floorDiv(stride / newStride) % size, to);
      else
        return std::nullopt;
    }
  }
  return indices;
}

} // namespace voltaic::vt
