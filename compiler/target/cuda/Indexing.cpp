#include "compiler/target/cuda/Indexing.h"

#include "compiler/target/cuda/GpuTarget.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// The index of the loops of `coordinate` from `begin` up to `end`, counted as one.
std::string indexOfRun(const Coordinate &coordinate, size_t begin, size_t end) {
  ArrayRef<int64_t> sizes = coordinate.axis.sizes;
  int64_t inner = ShapedType::getNumElements(sizes.drop_front(end));
  int64_t size = ShapedType::getNumElements(sizes.slice(begin, end - begin));
  bool hasWithin = !coordinate.within.empty();
  bool staysOutside = inner % coordinate.alignment == 0;
  bool staysInside = inner == 1 && size % coordinate.alignment == 0;

  std::string index = coordinate.base;
  if (hasWithin && !staysOutside && !staysInside)
    index = fmt::format("({} + {})", index, coordinate.within);
  if (inner > 1)
    index = fmt::format("quot({}, {})", index, inner);
  if (begin > 0)
    index = fmt::format("rem({}, {})", index, size);
  return hasWithin && staysInside ? fmt::format("({} + {})", index, coordinate.within) : index;
}

std::string times(const std::string &index, int64_t factor) {
  return factor == 1 ? index : fmt::format("{} * {}", index, factor);
}

bool isAlignedApartFrom(const Operand &operand, const Axis &moving) {
  auto isAligned = [](int64_t distance) { return distance % kVector == 0; };
  for (auto [loop, step] : llvm::enumerate(operand.strides))
    if (!llvm::is_contained(moving.loops, loop) && !isAligned(step))
      return false;
  return isAligned(operand.view.start) && isAligned(operand.start) &&
         llvm::all_of(operand.view.iterationStrides, isAligned) &&
         llvm::all_of(operand.computed,
                      [&](const ComputedAxis &axis) { return isAligned(axis.stride); });
}

} // namespace

AccessPattern accessPatternOf(const Operand &operand, const Axis &axis) {
  Axis moving = axis;
  while (moving.loops.size() > 1 && moving.size() / moving.sizes.front() % kVector == 0) {
    moving.loops.erase(moving.loops.begin());
    moving.sizes.erase(moving.sizes.begin());
  }
  std::optional<int64_t> step = moving.uniformStride(operand);
  if (step == 0)
    return AccessPattern::Broadcast;
  return step == 1 && moving.size() % kVector == 0 && isAlignedApartFrom(operand, moving)
             ? AccessPattern::Aligned
             : AccessPattern::Gather;
}

double densityAlong(const Operand &operand, const Axis &axis) {
  if (axis.loops.empty())
    return 0;
  int64_t loop = axis.loops.back();
  int64_t step = std::abs(operand.strides[loop]);
  if (step == 0)
    return operand.computesWith(loop) ? 1 : 0;
  return double(std::min(axis.sizes.back(), kWarp)) / double(step);
}

Point Point::atLane(const std::string &lane) const {
  Point point = *this;
  point.coordinates.back().within = lane;
  point.coordinates.back().alignment = kVector;
  return point;
}

std::string Point::indexOf(int64_t loop) const {
  for (const Coordinate &coordinate : coordinates)
    for (auto [position, own] : llvm::enumerate(coordinate.axis.loops))
      if (own == loop)
        return indexOfRun(coordinate, position, position + 1);
  return "0";
}

std::string Point::offsetOf(const Operand &operand, ArrayRef<std::string> ids) const {
  SmallVector<std::string> parts;
  for (const Coordinate &coordinate : coordinates) {
    const auto &[loops, sizes] = coordinate.axis;
    auto strideAt = [&](size_t position) { return operand.strides[loops[position]]; };
    // Loops that are contiguous in this operand share one index, which saves a division.
    for (size_t begin = 0, end = 1; begin < loops.size(); begin = end++) {
      while (end < loops.size() && strideAt(end - 1) == strideAt(end) * sizes[end])
        ++end;
      if (strideAt(begin) != 0)
        parts.push_back(times(indexOfRun(coordinate, begin, end), strideAt(end - 1)));
    }
  }
  for (const ComputedAxis &axis : operand.computed)
    parts.push_back(times(print(axis.index, ids), axis.stride));
  if (operand.start != 0 || parts.empty())
    parts.push_back(std::to_string(operand.start));
  return fmt::to_string(fmt::join(parts, " + "));
}

std::string Point::isInside(const Operand &operand, ArrayRef<std::string> ids) const {
  SmallVector<std::string> tests;
  for (const ComputedAxis &axis : operand.computed)
    if (axis.mayBeOutOfBounds)
      tests.push_back(fmt::format("below({}, {})", print(axis.index, ids), axis.size));
  return fmt::to_string(fmt::join(tests, " && "));
}

std::string Point::print(AffineExpr index, ArrayRef<std::string> ids) const {
  if (auto constant = dyn_cast<AffineConstantExpr>(index))
    return std::to_string(constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index))
    return ids[symbol.getPosition()];
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return indexOf(loop.getPosition());

  auto binary = cast<AffineBinaryOpExpr>(index);
  std::string lhs = print(binary.getLHS(), ids);
  std::string rhs = print(binary.getRHS(), ids);
  if (index.getKind() == AffineExprKind::Add)
    return fmt::format("({} + {})", lhs, rhs);
  if (index.getKind() == AffineExprKind::Mul)
    return fmt::format("{} * {}", lhs, rhs);
  int64_t divisor = cast<AffineConstantExpr>(binary.getRHS()).getValue();
  int64_t lift = vt::liftOf(binary, nest->sizes);
  if (lift > 0)
    lhs = fmt::format("{} + {}", lhs, lift * divisor);
  if (index.getKind() == AffineExprKind::Mod)
    return fmt::format("rem({}, {})", lhs, rhs);
  std::string quotient = fmt::format("quot({}, {})", lhs, rhs);
  return lift > 0 ? fmt::format("({} - {})", quotient, lift) : quotient;
}

} // namespace voltaic::cuda
