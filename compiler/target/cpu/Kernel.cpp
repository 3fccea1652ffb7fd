#include "compiler/target/cpu/Kernel.h"

#include "compiler/target/cpu/Prefetcher.h"
#include "runtime/abi/Pieces.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {

using vt::kNoLoop;

Point Point::with(int64_t loop, Index index) const {
  Point point = *this;
  if (loop != kNoLoop)
    point.indices[loop] = index;
  return point;
}

Point Point::shifted(int64_t loop, int64_t distance) const {
  Point point = *this;
  if (loop != kNoLoop)
    point.indices[loop].offset += distance;
  return point;
}

Point Point::displaced(Value elements) const {
  Point point = *this;
  point.moved = elements;
  return point;
}

Kernel::Kernel(vt::GroupOp group, Nest loops, const schedule::Target &target, const Tactic &tactic,
               Block &entry)
    : group(group), target(target), nest(std::move(loops)), tiling(group, nest, target, tactic),
      part(vt::Part::of(group)), b(group.getLoc(), &entry, entry.end()),
      tileNumber(entry.getArgument(1)), scratch{entry.getArgument(2), vt::kAccumulatorBytes} {
  if (!tiling.halvings.empty()) {
    auto piecesAt = [&](uint32_t bit) {
      return b.rem(b.div(tileNumber, int64_t{1} << bit), int64_t{1} << tiling.halvings.size());
    };
    piecesBefore = piecesAt(schema::kPiecesBeforeBit);
    piecesAfter = piecesAt(schema::kPiecesAfterBit);
    tileNumber = b.rem(tileNumber, int64_t{1} << schema::kPiecesBeforeBit);
  }
  int64_t arguments = 0;
  auto nextArgument = [&] { return b.loadPointer(entry.getArgument(0), arguments++); };
  for (const Operand &operand : nest.operands)
    pointers.push_back(nextArgument().as(operand.type));
  if (group.getLive())
    pointers.push_back(nextArgument().as(vt::dtypeOf(group.getLive().getType())));
  if (tiling.isSplitK || nest.isCarried)
    workspace = nextArgument();
  if (nest.isInRegion) {
    TilePosition position = TilePosition::load(b, nextArgument(), nest.sizes.size());
    origins = position.begins;
    visible = position.visible;
    // From here on, the loops count from the tile's corner.
    Point corner(nest.sizes.size());
    for (int64_t loop : nest.cutLoops)
      corner = corner.with(loop, Index::aligned(origins[loop]));
    for (auto [index, operand] : llvm::enumerate(nest.operands)) {
      pointers[index] = b.advance(address(index, corner), -operand.start);
      for (int64_t loop : nest.cutLoops)
        if (operand.isInBlocks()) {
          Value chains = b.div(b.mul(origins[loop], operand.termStrides[loop]), vt::kChainLength);
          pointers[index] = b.advance(pointers[index], b.mul(chains, operand.format.chainStride));
        }
    }
  }
  Type flagLanes = typeAlong(tiling.columns.loop, b.getI32Type());
  for (auto [position, operand] : llvm::enumerate(nest.operands))
    if (operand.isFlag) {
      flagSlots[position] = Pointer{b.stackSlots(flagLanes, 1)}.as(vt::DType::I32);
      b.store(b.zero(flagLanes), flagSlots[position]);
    }
}

Type Kernel::typeAlong(int64_t loop, Type element) const {
  return loop == kNoLoop ? element : VectorType::get(target.lanes, element);
}

Value Kernel::valueOf(const Index &index) {
  if (!index.base)
    return b.index(index.offset);
  return b.add(index.within ? b.add(index.base, index.within) : index.base, index.offset);
}

// ---- Loops ----

Value Kernel::wholeIndexOf(const Point &point, int64_t loop) {
  return origins.empty() ? valueOf(point[loop]) : b.add(origins[loop], valueOf(point[loop]));
}

Value Kernel::allLiveTerms() {
  int64_t terms = ShapedType::getNumElements(group.getSummed());
  int64_t rows = group.getLive() ? group.getSummed().front() : 0;
  return rows ? b.mul(b.loadCount(pointers.back(), rows), terms / rows) : b.index(terms);
}

Value Kernel::earlierTerms() {
  Value count = b.index(0);
  for (int64_t loop : llvm::seq(nest.parallelLoops, std::ssize(nest.sizes)))
    count = b.add(b.mul(count, nest.wholeSizes[loop]), origins[loop]);
  return count;
}

Value Kernel::isLastTile() {
  return b.less(b.index(ShapedType::getNumElements(group.getSummed()) - nest.termCount() - 1),
                earlierTerms());
}

Range Kernel::liveTerms() {
  Value count = allLiveTerms();
  if (nest.isCarried)
    count = b.max(b.min(b.sub(count, earlierTerms()), b.index(nest.termCount())), b.index(0));
  if (nest.bandedLoop >= nest.parallelLoops)
    return visible;
  if (!part)
    return {b.index(0), count};
  auto bound = [&](size_t operand) {
    size_t position = group->getNumOperands() - part->operandCount() + operand;
    return b.loadCount(address(position, Point(nest.sizes.size())), nest.termCount());
  };
  Value begin = bound(vt::Part::kBegin);
  return {begin, b.max(begin, bound(vt::Part::kEnd))};
}

Point Kernel::atTerm(const Point &point, Index term) {
  int64_t length = nest.runLength();
  if (length == nest.termCount())
    return atTerm(point, {}, term);
  if (term.isAligned && length % target.panelWidth == 0) {
    Value run = b.div(term.base, length);
    term.base = b.rem(term.base, length);
    return atTerm(point, run, term);
  }
  Value number = valueOf(term);
  Value run = b.div(number, length);
  return atTerm(point, run, Index::anywhere(b.rem(number, length)));
}

Point Kernel::atTerm(const Point &point, Value run, Index within) {
  Point result = point;
  int64_t remaining = nest.termCount();
  for (int64_t loop = std::ssize(nest.sizes) - 1; remaining > 1; --loop) {
    int64_t size = nest.sizes[loop];
    if (size == 1)
      continue;
    if (remaining == nest.termCount()) {
      result = result.with(loop, within);
    } else {
      result = result.with(loop, Index::anywhere(remaining == size ? run : b.rem(run, size)));
      run = b.div(run, size);
    }
    remaining /= size;
  }
  return result;
}

Range Kernel::ownPieces(Range range, Halving kind, int64_t step) {
  int64_t piecesInHalf = int64_t{1} << tiling.halvings.size();
  for (Halving halving : tiling.halvings) {
    piecesInHalf /= 2;
    if (halving != kind)
      continue;
    auto omitsHalf = [&](Value omitted) {
      return b.less(b.index(0), b.rem(b.div(omitted, piecesInHalf), 2));
    };
    Value steps = b.div(b.add(b.sub(range.end, range.begin), 2 * step - 1), 2 * step);
    Value middle = b.min(b.add(range.begin, b.mul(steps, step)), range.end);
    range = {b.select(omitsHalf(piecesBefore), middle, range.begin),
             b.select(omitsHalf(piecesAfter), middle, range.end)};
  }
  return range;
}

Value Kernel::ownPieceCount() {
  Value all = b.index(int64_t{1} << tiling.halvings.size());
  return tiling.halvings.empty() ? all : b.sub(all, b.add(piecesBefore, piecesAfter));
}

void Kernel::forEachBlock(BlockVisitor visit, bool isWhole) {
  Value rest = tiling.isSplitK ? b.index(0) : tileNumber;
  auto takeRange = [&](const Dimension &dimension) {
    Value begin = b.mul(b.rem(rest, dimension.blocks()), dimension.block);
    rest = b.div(rest, dimension.blocks());
    if (dimension.blocks() == 1)
      return Range{b.index(0), b.index(dimension.size)};
    return Range{begin, b.min(b.add(begin, dimension.block), b.index(dimension.size))};
  };
  // A worker takes consecutive tiles. If the inner dimension fills the cache, they should share its
  // data. Otherwise they should walk the largest operand in the order of its memory.
  Range outer = takeRange(tiling.innerFillsCache ? tiling.outer() : tiling.inner());
  Range inner = takeRange(tiling.innerFillsCache ? tiling.inner() : tiling.outer());
  if (!tiling.innerFillsCache)
    std::swap(outer, inner);
  BlockBounds block{Point(nest.sizes.size()), tiling.rowsAreInner ? inner : outer,
                    tiling.rowsAreInner ? outer : inner};
  if (!isWhole) {
    block.rows = ownPieces(block.rows, Halving::Rows, tiling.rows.microtile);
    block.columns = ownPieces(block.columns, Halving::Columns, tiling.columns.microtile);
  }

  if (tiling.otherPoints == 1) {
    visit(block);
  } else {
    Value first = b.mul(rest, tiling.otherPointsInTile);
    Range points{first, b.min(b.add(first, tiling.otherPointsInTile), b.index(tiling.otherPoints))};
    if (!isWhole)
      points = ownPieces(points, Halving::Points, 1);
    b.loop(points.begin, points.end, 1, [&](Value number) {
      for (int64_t loop : llvm::reverse(tiling.otherLoops)) {
        block.point = block.point.with(loop, Index::anywhere(b.rem(number, nest.sizes[loop])));
        number = b.div(number, nest.sizes[loop]);
      }
      visit(block);
    });
  }
}

void Kernel::forEachMicrotile(const BlockBounds &block, MicrotileVisitor visit) {
  int64_t loop = nest.bandedLoop;
  if (loop == kNoLoop || loop >= nest.parallelLoops)
    return forAllMicrotiles(block, visit);
  if (loop != tiling.rows.loop && loop != tiling.columns.loop)
    return b.when(visible.contains(b, valueOf(block.point[loop])),
                  [&] { forAllMicrotiles(block, visit); });
  BlockBounds narrowed = block;
  Range &range = loop == tiling.rows.loop ? narrowed.rows : narrowed.columns;
  int64_t step = (loop == tiling.rows.loop ? tiling.rows : tiling.columns).microtile;
  range = {b.max(range.begin, b.alignDown(visible.begin, step)), b.min(range.end, visible.end)};
  forAllMicrotiles(narrowed, visit);
}

void Kernel::forAllMicrotiles(const BlockBounds &block, MicrotileVisitor visit) {
  const Range &outer = tiling.rowsAreInner ? block.columns : block.rows;
  const Range &inner = tiling.rowsAreInner ? block.rows : block.columns;
  b.loop(outer.begin, outer.end, tiling.outer().microtile, [&](Value slow) {
    b.loop(inner.begin, inner.end, tiling.inner().microtile,
           [&](Value fast) { tiling.rowsAreInner ? visit(fast, slow) : visit(slow, fast); });
  });
}

Point Kernel::pointOf(const BlockBounds &block, Value row, Value column) {
  return pointAlong(block.point.with(tiling.columns.loop, Index::aligned(column)), tiling.rows,
                    row);
}

Point Kernel::pointAlong(Point point, const Dimension &dimension, Value index) {
  int64_t loop = dimension.loop;
  for (int64_t around : llvm::reverse(dimension.foldedLoops)) {
    Value above;
    if (dimension.size <= INT32_MAX) {
      // A 32-bit division by a constant is one multiplication and a shift.
      Type i32 = b.getI32Type();
      above = arith::DivUIOp::create(b, arith::TruncIOp::create(b, i32, index),
                                     b.constant(i32, b.getI32IntegerAttr(nest.sizes[loop])));
      above = arith::ExtUIOp::create(b, b.getI64Type(), above);
    } else {
      above = b.div(index, nest.sizes[loop]);
    }
    point = point.with(loop, Index::anywhere(b.sub(index, b.mul(above, nest.sizes[loop]))));
    index = above;
    loop = around;
  }
  return point.with(loop, Index::anywhere(index));
}

Point Kernel::pointBelow(const BlockBounds &block, Value row, Value column, int64_t distance) {
  if (tiling.rows.foldedLoops.empty())
    return pointOf(block, row, column).shifted(tiling.rows.loop, distance);
  return pointOf(block, b.add(row, distance), column);
}

void Kernel::withRowCount(Value row, function_ref<void(int64_t)> emitFor) {
  int64_t edgeRows = tiling.rows.size % tiling.rows.microtile;
  if (edgeRows == 0)
    return emitFor(tiling.rows.microtile);
  b.when(
      b.less(row, b.index(tiling.rows.size - edgeRows)), [&] { emitFor(tiling.rows.microtile); },
      [&] { emitFor(edgeRows); });
}

// ---- Memory ----

void Kernel::clearScratch(int64_t accumulators) {
  // Scalar code clears whole vectors too.
  auto clear = [&](int64_t begin, int64_t end, int64_t lanes) {
    Value zero = b.zero(VectorType::get(lanes, b.getF32Type()));
    b.loop(b.index(begin), b.index(end), lanes,
           [&](Value at) { b.store(zero, b.advance(scratch, at)); });
  };
  const int64_t whole = llvm::alignDown(accumulators, target.lanes);
  clear(0, whole, target.lanes);
  if (whole < accumulators)
    clear(whole, accumulators, accumulators - whole);
}

Values Kernel::loadRow(Pointer sums) {
  return llvm::map_to_vector(llvm::seq(tiling.vectorsInMicrotile()), [&](int64_t vector) {
    return b.load(sumType(), b.advance(sums, vector * tiling.lanes));
  });
}

Pointer Kernel::address(size_t position, const Point &point) {
  // Summed loops come last, so that LLVM can hoist the rest out of the innermost loop.
  const Operand &operand = nest.operands[position];
  int64_t width = target.panelWidth;
  Pointer pointer = pointers[position];
  int64_t constant = operand.start;
  for (int64_t loop : llvm::seq(std::ssize(nest.sizes))) {
    const Index &index = point[loop];
    int64_t stride = operand.strides[loop];
    bool crossesPanels = operand.crossesPanels(loop);
    if (stride == 0)
      continue;
    if (crossesPanels && !index.isAligned) {
      Value at = valueOf(index);
      pointer =
          b.advance(pointer, b.add(b.mul(b.div(at, width), operand.panelStride), b.rem(at, width)));
      continue;
    }
    if (index.base)
      pointer = b.advance(pointer,
                          b.mul(index.base, crossesPanels ? operand.panelStride / width : stride));
    if (index.within)
      pointer = b.advance(pointer, b.mul(index.within, stride));
    constant += crossesPanels ? index.offset / width * operand.panelStride + index.offset % width
                              : index.offset * stride;
  }
  if (point.displacement())
    pointer = b.advance(pointer, point.displacement());
  return b.advance(pointer, constant);
}

Pointer Kernel::blockOf(size_t position, const Point &line, Value term) {
  Value chain = b.div(term, vt::kChainLength);
  return b.advance(address(position, line),
                   b.mul(chain, nest.operands[position].format.chainStride));
}

Value Kernel::countFrom(Value first) {
  first = arith::TruncIOp::create(b, b.getI32Type(), first);
  auto steps = llvm::to_vector(llvm::seq<int32_t>(target.lanes));
  Value lanes = arith::ConstantOp::create(b, b.getI32VectorAttr(steps));
  return b.add(b.splat(lanes.getType(), first), lanes);
}

Value Kernel::indexOf(const Point &point, int64_t loop, int64_t along) {
  if (loop == along)
    return countFrom(wholeIndexOf(point, loop));
  return b.splat(typeAlong(along, b.getI32Type()),
                 arith::TruncIOp::create(b, b.getI32Type(), wholeIndexOf(point, loop)));
}

Value Kernel::lanesInside(const Point &point, int64_t loop) {
  if (loop == kNoLoop || nest.sizes[loop] % target.panelWidthFor(nest.sizes[loop]) == 0)
    return {};
  Value lanes = countFrom(valueOf(point[loop]));
  Value size = b.constant(lanes.getType(), b.getI32IntegerAttr(nest.sizes[loop]));
  return arith::CmpIOp::create(b, arith::CmpIPredicate::ult, lanes, size);
}

Value Kernel::load(size_t position, const Point &point, int64_t loop) {
  const Operand &operand = nest.operands[position];
  bool isBool = operand.type == vt::DType::Bool;
  Type stored = isBool ? b.getIntegerType(8 * schema::sizeOf(operand.type))
                       : vt::elementTypeOf(operand.type, b.getContext());
  Type type = typeAlong(loop, stored);
  Pointer pointer = address(position, point);
  // A quantizer overwrites none of its inputs, so LLVM may move their loads out of its loops.
  auto read = [&](Type loaded) {
    Value plain = b.load(loaded, pointer);
    plain.getDefiningOp<LLVM::LoadOp>().setInvariant(group.getKind() == vt::GroupKind::Quantize);
    return plain;
  };
  Value value;
  if (operand.computed.empty() && operand.runsAlong(loop) &&
      streamsThrough(*this, position, point[loop]))
    prefetchFor(b, operand, streamAhead(*this, operand, pointer));
  if (!operand.computed.empty() ||
      (operand.pattern == AccessPattern::Gather && loop != kNoLoop && loop == nest.vectorLoop))
    value = loadComputed(*this, position, point, loop, stored);
  else if (!operand.runsAlong(loop))
    value = b.splat(type, read(stored));
  else if (Value mask = operand.isPadded ? Value() : lanesInside(point, loop))
    value = LLVM::MaskedLoadOp::create(b, type, pointer.address, mask, b.zero(type),
                                       pointer.alignment());
  else
    value = read(type);
  return isBool ? arith::CmpIOp::create(b, arith::CmpIPredicate::ne, value, b.zero(type)) : value;
}

void Kernel::store(size_t position, const Point &point, int64_t loop, Value value) {
  const Operand &operand = nest.operands[position];
  if (operand.type == vt::DType::Bool)
    value = arith::ExtUIOp::create(
        b, typeAlong(loop, b.getIntegerType(8 * schema::sizeOf(operand.type))), value);
  Pointer pointer = address(position, point);
  if (loop != kNoLoop && streamsThrough(*this, position, point[loop]))
    prefetchFor(b, operand, streamAhead(*this, operand, pointer));
  Value mask = lanesInside(point, loop);
  if (!mask)
    return b.store(value, pointer);
  // Zeros in the padding keep subnormals, which are slow, out of later kernels.
  if (operand.isPadded)
    return b.store(b.select(mask, value, b.zero(value.getType())), pointer);
  // A masked store takes tens of cycles on some processors, so only the edge gets one.
  b.when(
      b.less(b.index(nest.sizes[loop] - target.lanes), valueOf(point[loop])),
      [&] { LLVM::MaskedStoreOp::create(b, value, pointer.address, mask, pointer.alignment()); },
      [&] { b.store(value, pointer); });
}

} // namespace voltaic::cpu
