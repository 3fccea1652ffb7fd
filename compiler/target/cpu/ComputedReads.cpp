// Loads through windows and gathers, which compute their indices and give zero out of bounds.
#include "compiler/target/cpu/Prefetcher.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

class ComputedRead {
public:
  ComputedRead(Kernel &kernel, size_t position, const Point &point, int64_t loop, Type stored)
      : kernel(kernel), b(kernel.b), position(position), operand(kernel.nest.operands[position]),
        point(point), loop(loop), stored(stored), type(kernel.typeAlong(loop, stored)) {}

  Value emit() {
    AccessPattern pattern = loop == vt::kNoLoop ? AccessPattern::Broadcast : operand.pattern;
    return pattern == AccessPattern::Gather ? gather() : loadTogether(pattern);
  }

private:
  Value number(Type like, int64_t value) {
    return b.constant(like, b.getIntegerAttr(getElementTypeOrSelf(like), value));
  }

  /// Evaluates `index` as an i64 for the first lane or, along a loop, as an i32 for each lane.
  Value evaluate(AffineExpr index, int64_t along) {
    Type integer = along == vt::kNoLoop ? b.getI64Type() : kernel.typeAlong(along, b.getI32Type());
    if (auto constant = dyn_cast<AffineConstantExpr>(index))
      return number(integer, constant.getValue());
    if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
      Value id = kernel.load(operand.firstOfRegion + symbol.getPosition(), point, along);
      return along == vt::kNoLoop ? arith::ExtSIOp::create(b, integer, id) : id;
    }
    if (auto dimension = dyn_cast<AffineDimExpr>(index)) {
      int64_t which = dimension.getPosition();
      return along == vt::kNoLoop ? kernel.wholeIndexOf(point, which)
                                  : kernel.indexOf(point, which, along);
    }

    auto binary = cast<AffineBinaryOpExpr>(index);
    Value lhs = evaluate(binary.getLHS(), along);
    Value rhs = evaluate(binary.getRHS(), along);
    if (index.getKind() == AffineExprKind::Add)
      return b.add(lhs, rhs);
    if (index.getKind() == AffineExprKind::Mul)
      return arith::MulIOp::create(b, lhs, rhs);
    int64_t divisor = cast<AffineConstantExpr>(binary.getRHS()).getValue();
    int64_t lift = vt::liftOf(binary, kernel.nest.wholeSizes);
    lhs = b.add(lhs, number(integer, lift * divisor));
    if (index.getKind() == AffineExprKind::Mod)
      return arith::RemUIOp::create(b, lhs, rhs);
    return b.sub(arith::DivUIOp::create(b, lhs, rhs), number(integer, lift));
  }

  Value isBelow(Value index, int64_t size) {
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, index,
                                 number(index.getType(), size));
  }

  Value both(Value first, Value second) {
    return first && second ? arith::AndIOp::create(b, first, second) : first ? first : second;
  }

  Value distanceOf(const schedule::ComputedAxis &axis, Value index) {
    auto constant = [&](int64_t value) { return number(index.getType(), value); };
    if (axis.panelStride == 0)
      return arith::MulIOp::create(b, index, constant(axis.stride));
    Value width = constant(kernel.target.panelWidth);
    Value panel = arith::DivUIOp::create(b, index, width);
    return b.add(arith::MulIOp::create(b, panel, constant(axis.panelStride)),
                 arith::RemUIOp::create(b, index, width));
  }

  bool isLookup() const {
    return llvm::any_of(operand.computed, [](const schedule::ComputedAxis &axis) {
      return isa<AffineSymbolExpr>(axis.index);
    });
  }

  /// The same element of a table's row that will be looked up soon. Its id need not be valid.
  Pointer rowAhead() {
    constexpr int64_t kRowsAhead = 8;
    int64_t rows = kernel.tiling.rows.loop;
    Point ahead = point;
    if (rows != vt::kNoLoop)
      ahead = point.with(rows, Index::anywhere(b.min(b.add(kernel.valueOf(point[rows]), kRowsAhead),
                                                     b.index(kernel.nest.sizes[rows] - 1))));
    ComputedRead read(kernel, position, ahead, loop, stored);
    Pointer pointer = kernel.address(position, ahead);
    for (const schedule::ComputedAxis &axis : operand.computed)
      pointer = b.advance(pointer, distanceOf(axis, read.evaluate(axis.index, vt::kNoLoop)));
    return pointer;
  }

  Value loadTogether(AccessPattern pattern) {
    bool isVector = pattern != AccessPattern::Broadcast;
    Pointer pointer = kernel.address(position, point);
    Value isInside;
    Value lanesInside = isVector && !operand.isPadded ? kernel.lanesInside(point, loop) : Value();
    for (const schedule::ComputedAxis &axis : operand.computed) {
      Value index = evaluate(axis.index, vt::kNoLoop);
      bool isWholeOrOutside =
          !isVector || !axis.isInnermost ||
          (pattern == AccessPattern::Aligned && axis.size % kernel.target.lanes == 0);
      if (axis.mayBeOutOfBounds && isWholeOrOutside) {
        Value fits = isBelow(index, axis.size);
        index = b.select(fits, index, b.index(0));
        isInside = both(isInside, fits);
      } else if (axis.mayBeOutOfBounds) {
        lanesInside = both(lanesInside, isBelow(evaluate(axis.index, loop), axis.size));
      }
      pointer = b.advance(pointer, distanceOf(axis, index));
    }

    if (isVector && streamsThrough(kernel, position, point[loop]))
      prefetchFor(b, operand, isLookup() ? rowAhead() : streamAhead(kernel, operand, pointer));
    Value value;
    if (lanesInside)
      value = LLVM::MaskedLoadOp::create(b, type, pointer.address, lanesInside, b.zero(type),
                                         pointer.alignment());
    else
      value = isVector ? b.load(type, pointer) : b.splat(type, b.load(stored, pointer));
    return isInside ? b.select(isInside, value, b.zero(type)) : value;
  }

  Value gather() {
    Type offsetType = kernel.typeAlong(
        loop,
        b.getIntegerType(operand.bytes / schema::sizeOf(operand.type) <= INT32_MAX ? 32 : 64));
    auto widened = [&](Value index) {
      return index.getType() == offsetType ? index : arith::ExtSIOp::create(b, offsetType, index);
    };
    Value lanes = widened(kernel.countFrom(b.index(0)));
    Value offsets = arith::MulIOp::create(b, lanes, number(offsetType, operand.strides[loop]));
    Value mask = both(kernel.lanesInside(point, loop),
                      b.constant(kernel.typeAlong(loop, b.getI1Type()), b.getBoolAttr(true)));
    for (const schedule::ComputedAxis &axis : operand.computed) {
      Value index = evaluate(axis.index, loop);
      if (axis.mayBeOutOfBounds)
        mask = both(mask, isBelow(index, axis.size));
      offsets = b.add(offsets, distanceOf(axis, widened(index)));
    }
    Pointer base = kernel.address(position, point);
    Value pointers = LLVM::GEPOp::create(b, VectorType::get(kernel.target.lanes, b.pointerType()),
                                         stored, base.address, ValueRange(offsets));
    return LLVM::masked_gather::create(b, type, pointers, mask, ValueRange(b.zero(type)),
                                       base.alignment());
  }

  Kernel &kernel;
  CodeBuilder &b;
  size_t position;
  const Operand &operand;
  const Point &point;
  int64_t loop;
  Type stored;
  Type type;
};

} // namespace

Value loadComputed(Kernel &kernel, size_t operand, const Point &point, int64_t loop, Type stored) {
  return ComputedRead(kernel, operand, point, loop, stored).emit();
}

} // namespace voltaic::cpu
