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

bool isAligned(int64_t distance) { return distance % kVector == 0; }

bool isAligned(const View &view) {
  return isAligned(view.start) &&
         llvm::all_of(view.iterationStrides, [](int64_t stride) { return isAligned(stride); });
}

bool isAlignedApartFrom(const Operand &operand, const Axis &moving) {
  for (auto [loop, step] : llvm::enumerate(operand.strides))
    if (!llvm::is_contained(moving.loops, loop) && !isAligned(step))
      return false;
  return isAligned(operand.view) && isAligned(operand.start) &&
         llvm::all_of(operand.computed,
                      [&](const ComputedAxis &axis) { return isAligned(axis.stride); });
}

/// The cut that leaves some tiles of `loop` short, if there is one.
const Cut *raggedCutOf(const Nest &nest, int64_t loop) {
  for (const Cut &cut : nest.cuts)
    if (cut.loop == loop && cut.level != Cut::Piece && cut.grain != nest.sizes[loop])
      return &cut;
  return nullptr;
}

} // namespace

AccessPattern accessPatternOf(const Operand &operand, const Axis &axis) {
  Axis moving = axis;
  while (moving.loops.size() > 1 && isAligned(moving.grainFrom(1)))
    for (auto *list : {&moving.loops, &moving.sizes, &moving.grains})
      list->erase(list->begin());
  bool hasVectors = isAligned(moving.grainFrom(0));
  if (hasVectors && moving.loops.size() == 1 && (operand.alignedLoops >> moving.loops[0] & 1) != 0)
    return isAligned(operand.view) ? AccessPattern::Aligned : AccessPattern::Gather;
  std::optional<int64_t> step = moving.uniformStride(operand);
  if (step == 0)
    return AccessPattern::Broadcast;
  return step == 1 && hasVectors && isAlignedApartFrom(operand, moving) ? AccessPattern::Aligned
                                                                        : AccessPattern::Gather;
}

std::string endOf(const Nest &nest, const Axis &axis) {
  const Cut *cut = axis.loops.empty() ? nullptr : raggedCutOf(nest, axis.loops.front());
  return cut ? times(Cut::extentOf(cut->level, cut->number), axis.size() / axis.sizes.front())
             : std::to_string(axis.size());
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

std::string Point::positionOf(int64_t loop) const {
  std::string position = indexOf(loop);
  for (const Cut &cut : nest->cuts)
    if (cut.loop == loop)
      position = fmt::format("({} + {})", Cut::originOf(cut.level, cut.number), position);
  return position;
}

std::string Point::isInTile() const {
  SmallVector<std::string> tests;
  for (const Coordinate &coordinate : coordinates)
    for (auto [position, loop] : llvm::enumerate(coordinate.axis.loops))
      if (const Cut *cut = raggedCutOf(*nest, loop); cut && position > 0)
        tests.push_back(
            fmt::format("{} < {}", indexOf(loop), Cut::extentOf(cut->level, cut->number)));
  return fmt::to_string(fmt::join(tests, " && "));
}

std::string Point::offsetOf(const Operand &operand, ArrayRef<std::string> ids) const {
  SmallVector<std::string> parts;
  for (const Coordinate &coordinate : coordinates) {
    const auto &[loops, sizes, grains] = coordinate.axis;
    auto strideAt = [&](size_t position) { return operand.strides[loops[position]]; };
    // Loops that are contiguous in this operand share one index, which saves a division.
    for (size_t begin = 0, end = 1; begin < loops.size(); begin = end++) {
      while (end < loops.size() && strideAt(end - 1) == strideAt(end) * sizes[end])
        ++end;
      if (strideAt(begin) != 0)
        parts.push_back(times(indexOfRun(coordinate, begin, end), strideAt(end - 1)));
    }
  }
  // A tile in shared memory begins at its own origin, and a view has already moved to its piece.
  const Buffer &buffer = *operand.view.buffer;
  for (const Cut &cut : nest->cuts)
    if (operand.strides[cut.loop] != 0 && ((cut.level == Cut::Block && !buffer.isShared) ||
                                           (cut.level == Cut::Strip && !buffer.isInStrip)))
      parts.push_back(times(Cut::originOf(cut.level, cut.number), operand.strides[cut.loop]));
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
    return positionOf(loop.getPosition());

  auto binary = cast<AffineBinaryOpExpr>(index);
  std::string lhs = print(binary.getLHS(), ids);
  std::string rhs = print(binary.getRHS(), ids);
  if (index.getKind() == AffineExprKind::Add)
    return fmt::format("({} + {})", lhs, rhs);
  if (index.getKind() == AffineExprKind::Mul)
    return fmt::format("{} * {}", lhs, rhs);
  int64_t divisor = cast<AffineConstantExpr>(binary.getRHS()).getValue();
  int64_t lift = vt::liftOf(binary, nest->sizesAbove(Cut::Piece));
  if (lift > 0)
    lhs = fmt::format("{} + {}", lhs, lift * divisor);
  if (index.getKind() == AffineExprKind::Mod)
    return fmt::format("rem({}, {})", lhs, rhs);
  std::string quotient = fmt::format("quot({}, {})", lhs, rhs);
  return lift > 0 ? fmt::format("({} - {})", quotient, lift) : quotient;
}

} // namespace voltaic::cuda
