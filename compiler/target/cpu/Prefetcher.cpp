#include "compiler/target/cpu/Prefetcher.h"

#include "compiler/schedule/Storage.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// The cache that a prefetch fills, in LLVM's numbering.
enum Locality : unsigned { kLevel2 = 2, kLevel1 = 3 };

void prefetchLine(CodeBuilder &b, Pointer line, Locality locality, bool writes = false) {
  LLVM::Prefetch::create(b, line.address, static_cast<unsigned>(writes), locality, /*cache=*/1U);
}

} // namespace

void Prefetcher::beforePanelOfTerms(const Microtile &micro, Value term) {
  if (!tiling.prefetches)
    return;
  const Dimension &inner = tiling.inner();
  const Dimension &outer = tiling.outer();
  for (size_t factor : llvm::seq(kernel.group.getTerms().size())) {
    const Operand &operand = kernel.nest.operands[factor];
    if (!operand.computed.empty() || operand.runsAlong(inner.loop) == operand.runsAlong(outer.loop))
      continue;
    if (operand.runsAlong(outer.loop) && operand.bytes >= kernel.target.cacheBytes) {
      // The rows of a microtile may straddle two panels, of which only the later is new.
      int64_t lastRow = operand.innermostLoop == tiling.rows.loop ? tiling.rows.microtile - 1 : 0;
      prefetchPart(factor, nextOuterStep(micro, term).shifted(tiling.rows.loop, lastRow), outer,
                   inner, micro);
    } else if (operand.runsAlong(inner.loop) && !tiling.innerStaysCached) {
      Point corner = kernel.pointOf(block, micro.row, micro.column);
      prefetchPart(factor, kernel.atTerm(corner, Index::aligned(inNextChain(micro, term))), inner,
                   outer, micro);
    }
  }
  if (!tiling.keepsTotals)
    return;
  // During the last chain, each of the first panels of terms prefetches one row for the epilogue.
  Value lastChain = b.div(b.max(b.add(termCount, -1), b.index(0)), vt::kChainLength);
  Value row = b.div(b.sub(term, b.mul(lastChain, vt::kChainLength)), kernel.target.panelWidth);
  b.when(b.less(row, b.index(micro.rows)), [&] {
    prefetchEpilogueRows(kernel.pointOf(block, b.add(micro.row, row), micro.column), 1);
  });
}

/// A short sum ends too soon to prefetch for its own epilogue, so it prefetches for the next one.
void Prefetcher::beforeUnrolledTerms(const Microtile &micro, Value term) {
  if (!tiling.prefetches || tiling.keepsTotals)
    return;
  int64_t trips = llvm::alignDown(kernel.nest.termCount(), kernel.target.panelWidth) / kUnroll;
  int64_t rowsInTrip = llvm::divideCeilSigned(tiling.rows.microtile, trips);
  Value rowsDone =
      b.min(b.mul(b.div(term, kUnroll), rowsInTrip), b.index(tiling.rows.microtile - rowsInTrip));
  prefetchEpilogueRows(kernel.pointOf(block, b.add(micro.row, rowsDone), micro.column)
                           .shifted(tiling.inner().loop, tiling.inner().microtile),
                       rowsInTrip);
}

void Prefetcher::beforeSum(const Microtile &micro) {
  if (tiling.prefetches && !tiling.keepsTotals)
    prefetchEpilogueRows(kernel.pointOf(block, micro.row, micro.column)
                             .shifted(tiling.inner().loop, tiling.inner().microtile),
                         micro.rows);
}

/// The outer loop's next step is further along the block, in its next chain, or in the next block.
Point Prefetcher::nextOuterStep(const Microtile &micro, Value term) {
  const Range &range = tiling.rowsAreInner ? block.columns : block.rows;
  Value next = b.add(tiling.rowsAreInner ? micro.column : micro.row, tiling.outer().microtile);
  if (tiling.keepsTotals) {
    Value staysInChain = b.less(next, range.end);
    term = b.select(staysInChain, term, inNextChain(micro, term));
    Value afterChain = b.select(b.less(micro.chain.end, termCount), range.begin, next);
    next = b.select(staysInChain, next, afterChain);
  }
  Point point = tiling.rowsAreInner ? kernel.pointOf(block, micro.row, next)
                                    : kernel.pointOf(block, next, micro.column);
  return kernel.atTerm(point, Index::aligned(term));
}

/// Returns the same term of the next chain. After the last chain comes the next block's first.
Value Prefetcher::inNextChain(const Microtile &micro, Value term) {
  Value hasNext = b.less(micro.chain.end, termCount);
  Value ahead = b.add(term, vt::kChainLength);
  return b.select(hasNext, ahead, b.sub(term, micro.chain.begin));
}

/// Prefetches a part of `piece`, which is one panel of terms of a microtile along `own`. All the
/// microtiles along `sharing` use that piece, so they divide the work.
void Prefetcher::prefetchPart(size_t factor, const Point &piece, const Dimension &own,
                              const Dimension &sharing, const Microtile &micro) {
  int64_t width = kernel.target.panelWidth;
  int64_t across = kernel.nest.operands[factor].innermostLoop == own.loop ? width : own.microtile;
  int64_t lineElements =
      schedule::kCacheLineBytes / schema::sizeOf(kernel.nest.operands[factor].type);
  int64_t share =
      llvm::divideCeilSigned(across * width / lineElements, sharing.block / sharing.microtile);
  Value along = &sharing == &tiling.rows ? b.sub(micro.row, block.rows.begin)
                                         : b.sub(micro.column, block.columns.begin);
  Pointer start = kernel.address(factor, piece);
  Pointer first = b.advance(start, b.mul(b.div(along, sharing.microtile), share * lineElements));
  for (int64_t line : llvm::seq(share))
    prefetchLine(b, b.advance(first, line * lineElements), kLevel2);
}

/// The epilogue touches its tensors, such as a weight and its moments, once and in a burst. Those
/// that it writes are prefetched for ownership.
void Prefetcher::prefetchEpilogueRows(const Point &first, int64_t count) {
  for (auto [index, operand] : llvm::enumerate(kernel.nest.operands)) {
    if (operand.role == vt::Access::Role::Term || operand.isOverwritten ||
        !operand.computed.empty() || !operand.runsAlong(tiling.rows.loop) ||
        !operand.runsAlong(tiling.columns.loop))
      continue;
    int64_t lineElements = schedule::kCacheLineBytes / schema::sizeOf(operand.type);
    for (int64_t row : llvm::seq(count))
      for (int64_t column = 0; column < tiling.columns.microtile; column += lineElements) {
        Point point = first.shifted(tiling.rows.loop, row).shifted(tiling.columns.loop, column);
        prefetchLine(b, kernel.address(index, point), kLevel1,
                     operand.role == vt::Access::Role::Result);
      }
  }
}

} // namespace voltaic::cpu
