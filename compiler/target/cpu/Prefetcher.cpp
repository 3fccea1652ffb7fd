#include "compiler/target/cpu/Prefetcher.h"

#include "compiler/schedule/Storage.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

constexpr int64_t kLineElements = schedule::kCacheLineBytes / schedule::kElementBytes;

/// In LLVM's numbering.
enum Locality : unsigned { kLevel2 = 2, kLevel1 = 3 };

void fetchLine(CodeBuilder &b, Value address, Locality locality, bool writes = false) {
  LLVM::Prefetch::create(b, address, static_cast<unsigned>(writes), locality, /*cache=*/1U);
}

} // namespace

void Prefetcher::beforePanelOfTerms(const RegisterTile &tile, Value term) {
  if (!tiling.prefetches)
    return;
  const Dimension &inner = tiling.inner();
  const Dimension &outer = tiling.outer();
  for (size_t factor : llvm::seq(kernel.group.getTerms().size())) {
    const Operand &operand = kernel.nest.operands[factor];
    if (!operand.computed.empty() || operand.runsAlong(inner.loop) == operand.runsAlong(outer.loop))
      continue;
    if (operand.runsAlong(outer.loop) && operand.bytes >= kernel.target.cacheBytes) {
      // A tile of rows may straddle two panels, of which only the later is new.
      int64_t lastRow = operand.innermostLoop == tiling.rows.loop ? tiling.rows.tile - 1 : 0;
      fetchShare(factor, nextOuterStep(tile, term).shifted(tiling.rows.loop, lastRow), outer, inner,
                 tile);
    } else if (operand.runsAlong(inner.loop) && !tiling.innerStays) {
      Point corner = kernel.pointOf(block, tile.row, tile.column);
      fetchShare(factor, kernel.atTerm(corner, Index::aligned(inNextChain(tile, term))), inner,
                 outer, tile);
    }
  }
  if (!tiling.keepsTotals)
    return;
  // The last chain fetches a row for the body with each of its first panels of terms.
  Value lastChain = b.div(b.max(b.add(termCount, -1), b.index(0)), vt::kChainLength);
  Value row = b.div(b.sub(term, b.mul(lastChain, vt::kChainLength)), kernel.target.panelWidth);
  b.when(b.less(row, b.index(tile.rows)),
         [&] { fetchBodyRows(kernel.pointOf(block, b.add(tile.row, row), tile.column), 1); });
}

/// A short sum leaves no time for its own tile, so each trip fetches a few rows of the next.
void Prefetcher::beforeTrip(const RegisterTile &tile, Value term) {
  if (!tiling.prefetches || tiling.keepsTotals)
    return;
  int64_t trips = llvm::alignDown(kernel.nest.termCount(), kernel.target.panelWidth) / kUnroll;
  int64_t rowsInTrip = llvm::divideCeilSigned(tiling.rows.tile, trips);
  Value rowsDone =
      b.min(b.mul(b.div(term, kUnroll), rowsInTrip), b.index(tiling.rows.tile - rowsInTrip));
  fetchBodyRows(kernel.pointOf(block, b.add(tile.row, rowsDone), tile.column)
                    .shifted(tiling.inner().loop, tiling.inner().tile),
                rowsInTrip);
}

void Prefetcher::beforeSum(const RegisterTile &tile) {
  if (tiling.prefetches && !tiling.keepsTotals)
    fetchBodyRows(kernel.pointOf(block, tile.row, tile.column)
                      .shifted(tiling.inner().loop, tiling.inner().tile),
                  tile.rows);
}

/// Further along the block, else at the block's next chain, else in the next block.
Point Prefetcher::nextOuterStep(const RegisterTile &tile, Value term) {
  const Range &range = tiling.rowsAreInner ? block.columns : block.rows;
  Value next = b.add(tiling.rowsAreInner ? tile.column : tile.row, tiling.outer().tile);
  if (tiling.keepsTotals) {
    Value staysInChain = b.less(next, range.end);
    term = b.select(staysInChain, term, inNextChain(tile, term));
    Value afterChain = b.select(b.less(tile.chain.end, termCount), range.begin, next);
    next = b.select(staysInChain, next, afterChain);
  }
  Point point = tiling.rowsAreInner ? kernel.pointOf(block, tile.row, next)
                                    : kernel.pointOf(block, next, tile.column);
  return kernel.atTerm(point, Index::aligned(term));
}

/// After the last chain comes the first, of the next block.
Value Prefetcher::inNextChain(const RegisterTile &tile, Value term) {
  Value hasNext = b.less(tile.chain.end, termCount);
  Value ahead = b.add(term, vt::kChainLength);
  return b.select(hasNext, ahead, b.sub(term, tile.chain.begin));
}

/// `piece` is a panel of terms of one tile along `own`. The block's tiles along `sharing` all use
/// it, so each fetches a part.
void Prefetcher::fetchShare(size_t factor, const Point &piece, const Dimension &own,
                            const Dimension &sharing, const RegisterTile &tile) {
  int64_t width = kernel.target.panelWidth;
  int64_t across = kernel.nest.operands[factor].innermostLoop == own.loop ? width : own.tile;
  int64_t share =
      llvm::divideCeilSigned(across * width / kLineElements, sharing.block / sharing.tile);
  Value along = &sharing == &tiling.rows ? b.sub(tile.row, block.rows.begin)
                                         : b.sub(tile.column, block.columns.begin);
  Value start = kernel.address(factor, piece);
  Value first = b.advance(start, b.mul(b.div(along, sharing.tile), share * kLineElements));
  for (int64_t line : llvm::seq(share))
    fetchLine(b, b.advance(first, line * kLineElements), kLevel2);
}

/// The body's tensors, such as a weight and its moments, are touched once and in a burst. Those
/// that it writes are claimed from other cores.
void Prefetcher::fetchBodyRows(const Point &first, int64_t count) {
  for (auto [index, operand] : llvm::enumerate(kernel.nest.operands)) {
    if (operand.role == vt::Access::Role::Term || operand.isOverwritten ||
        !operand.computed.empty() || !operand.runsAlong(tiling.rows.loop) ||
        !operand.runsAlong(tiling.columns.loop))
      continue;
    for (int64_t row : llvm::seq(count))
      for (int64_t column = 0; column < tiling.columns.tile; column += kLineElements) {
        Point point = first.shifted(tiling.rows.loop, row).shifted(tiling.columns.loop, column);
        fetchLine(b, kernel.address(index, point), kLevel1,
                  operand.role == vt::Access::Role::Result);
      }
  }
}

} // namespace voltaic::cpu
