#include "compiler/ir/IterationSpace.h"

#include "compiler/ir/Ops.h"

using namespace mlir;

namespace voltaic::vt {
namespace {

IndexMap identityMapOf(Value tensor) {
  auto identity = AffineMap::getMultiDimIdentityMap(rankOf(tensor), tensor.getContext());
  return {tensor, Shape(shapeOf(tensor)), Indices(identity.getResults())};
}

/// The axis of `to` that holds the same slices as `axis` of `from`, after a reshape between them.
std::optional<int64_t> axisAfterReshape(ArrayRef<int64_t> from, int64_t axis, ArrayRef<int64_t> to,
                                        int64_t count) {
  if (from == to)
    return axis;
  for (int64_t other : llvm::seq(std::ssize(to)))
    if (llvm::product_of(to.take_front(other)) == llvm::product_of(from.take_front(axis)) &&
        to[other] % count == 0)
      return other;
  return std::nullopt;
}

/// As `axisOf`, but among the axes of `map.shape`. A step of one slice along the loop must move one
/// index by one slice, and the first slice must touch only the first.
std::optional<int64_t> findMatchingIndex(const IndexMap &map, ArrayRef<int64_t> sizes, int64_t loop,
                                         int64_t count, Match match) {
  AffineExpr along = getAffineDimExpr(loop, map.tensor.getContext());
  int64_t found = kInvariant;
  for (auto [axis, index, size] : llvm::enumerate(map.indices, map.shape)) {
    if (!index.isFunctionOfDim(loop))
      continue;
    if (index != along || size != sizes[loop]) {
      if (match == Match::Exact)
        return std::nullopt;
      Shape oneSlice(sizes);
      oneSlice[loop] /= count;
      AffineExpr step =
          simplifyAffineExpr(index.replace(along, along + oneSlice[loop]) - index, sizes.size(), 0);
      if (step == 0)
        continue;
      if (size % count != 0 || step != size / count || !staysInside(index, oneSlice, size / count))
        return std::nullopt;
    }
    if (std::exchange(found, static_cast<int64_t>(axis)) != kInvariant)
      return std::nullopt;
  }
  return found;
}

} // namespace

bool IndexMap::isReshaped() const { return shapeOf(tensor) != ArrayRef(shape); }

IterationSpace::IterationSpace(Operation *op, ArrayRef<int64_t> reducedSizes)
    : sizes(shapeOf(op->getResult(0))), parallelLoops(std::ssize(sizes)),
      operands(llvm::map_range(op->getOperands(), identityMapOf)),
      result(identityMapOf(op->getResult(0))) {
  llvm::append_range(sizes, reducedSizes);
}

void IterationSpace::setLoops(unsigned operand, ArrayRef<int64_t> loops) {
  for (auto [index, loop] : llvm::zip_equal(operands[operand].indices, loops))
    index = getAffineDimExpr(loop, index.getContext());
}

std::optional<int64_t> IterationSpace::loopOf(const IndexMap &map, int64_t axis,
                                              int64_t count) const {
  std::optional<int64_t> place = axisAfterReshape(shapeOf(map.tensor), axis, map.shape, count);
  auto loop = place ? dyn_cast<AffineDimExpr>(map.indices[*place]) : nullptr;
  if (!loop || findMatchingIndex(map, sizes, loop.getPosition(), count, Match::Exact) != place)
    return std::nullopt;
  return loop.getPosition();
}

std::optional<int64_t> IterationSpace::axisOf(const IndexMap &map, int64_t loop, int64_t count,
                                              Match match) const {
  std::optional<int64_t> place = findMatchingIndex(map, sizes, loop, count, match);
  if (!place || *place == kInvariant)
    return place;
  return axisAfterReshape(map.shape, *place, shapeOf(map.tensor), count);
}

std::optional<Shape> IterationSpace::operandAxes(int64_t axis, int64_t count, Match match) const {
  std::optional<int64_t> loop = loopOf(result, axis, count);
  if (!loop || llvm::is_contained(positionalLoops, *loop))
    return std::nullopt;
  Shape axes;
  for (const IndexMap &operand : operands) {
    std::optional<int64_t> found = axisOf(operand, *loop, count, match);
    if (!found)
      return std::nullopt;
    axes.push_back(*found);
  }
  return axes;
}

} // namespace voltaic::vt
