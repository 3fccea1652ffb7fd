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

/// Whether the operand's panels lie along `dimension`.
bool liesAlong(const Operand &operand, const Dimension &dimension) {
  return operand.innermostLoop == dimension.loop ||
         llvm::is_contained(dimension.foldedLoops, operand.innermostLoop);
}

/// Whether the nest reads each element at several points, as it does in a convolution's patches.
/// Most of those are in the cache already, and prefetching them only crowds out the rest.
bool overlapsItself(const Operand &operand, const Nest &nest) {
  constexpr double kMinVisits = 3;
  auto bytesRead = static_cast<double>(schema::sizeOf(operand.type));
  for (auto [loop, size] : llvm::enumerate(nest.sizes))
    if (operand.runsAlong(static_cast<int64_t>(loop)))
      bytesRead *= static_cast<double>(size);
  return bytesRead >= kMinVisits * static_cast<double>(operand.touchedBytes);
}

} // namespace

Pointer streamAhead(Kernel &kernel, const Operand &operand, Pointer pointer) {
  // The rows of a quantizer follow the order of terms, which need not be that of memory. It goes
  // down one panel after another.
  if (kernel.group.getKind() == vt::GroupKind::Quantize)
    return kernel.b.advance(pointer, std::max(operand.panelStride, kernel.target.panelWidth));
  // From 1 to 4 KiB did equally well on Zen 3.
  constexpr int64_t kBytesAhead = 2048;
  return kernel.b.advance(pointer, kBytesAhead / pointer.elementBytes);
}

bool streamsThrough(Kernel &kernel, size_t position, const Index &along) {
  const Operand &operand = kernel.nest.operands[position];
  const vt::GroupKind kind = kernel.group.getKind();
  const bool hasOwnWay = kind == vt::GroupKind::Contract || kind == vt::GroupKind::Relayout ||
                         (kind == vt::GroupKind::Scatter && operand.role == vt::Access::Role::Term);
  return kernel.tiling.prefetches && !hasOwnWay && operand.bytes >= kernel.target.cacheBytes &&
         along.offset * schema::sizeOf(operand.type) % schedule::kCacheLineBytes == 0;
}

void prefetchFor(CodeBuilder &b, const Operand &operand, Pointer line) {
  prefetchLine(b, line, kLevel1, operand.role == vt::Access::Role::Result);
}

void Prefetcher::beforePanelOfTerms(const Microtile &micro, Value term) {
  if (!tiling.prefetches)
    return;
  const Dimension &inner = tiling.inner();
  const Dimension &outer = tiling.outer();
  for (size_t factor : llvm::seq(kernel.group.getTerms().size())) {
    const Operand &operand = kernel.nest.operands[factor];
    // Rows that run along the channels all read one tap, and so share nothing with their
    // neighbours.
    bool isCached =
        overlapsItself(operand, kernel.nest) && operand.innermostLoop != tiling.rows.loop;
    if (!operand.computed.empty() || isCached ||
        operand.runsAlong(inner.loop) == operand.runsAlong(outer.loop))
      continue;
    if (operand.runsAlong(outer.loop) && operand.bytes >= kernel.target.cacheBytes) {
      auto [point, leavesChain] = nextOuterStep(factor, micro);
      prefetchPart({factor, point, term, leavesChain}, outer, inner, micro);
    } else if (operand.runsAlong(inner.loop) && !tiling.innerStaysCached) {
      Value always = b.constant(b.getI1Type(), b.getBoolAttr(true));
      prefetchPart({factor, micro.rows.front(), term, always}, inner, outer, micro);
    }
  }
  if (micro.totals.address)
    prefetchTotals(micro, term);
  if (!tiling.keepsTotals && !hasPanelForEachRow())
    return;
  // During the last chain, each of the first panels of terms prefetches one row for an epilogue.
  Value lastChain = b.alignDown(b.max(b.add(termCount, -1), b.index(0)), vt::kChainLength);
  Value row = b.div(b.sub(term, lastChain), kernel.target.panelWidth);
  b.when(b.less(row, b.index(std::ssize(micro.rows))), [&] {
    if (tiling.keepsTotals)
      prefetchEpilogueRow(kernel.pointOf(block, b.add(micro.row, row), micro.column));
    else
      prefetchNextEpilogue(micro, row, 1);
  });
}

/// Each of a chain's first panels of terms prefetches the totals of one row.
void Prefetcher::prefetchTotals(const Microtile &micro, Value term) {
  Value row = b.min(b.div(b.sub(term, micro.chain.begin), kernel.target.panelWidth),
                    b.index(std::ssize(micro.rows) - 1));
  Pointer first = b.advance(micro.totals, b.mul(row, tiling.columns.microtile));
  for (int64_t column = 0; column < tiling.columns.microtile;
       column += schedule::kCacheLineBytes / vt::kAccumulatorBytes)
    prefetchLine(b, b.advance(first, column), kLevel1, /*writes=*/true);
}

bool Prefetcher::hasPanelForEachRow() const {
  return kernel.nest.termCount() / kernel.target.panelWidth >= tiling.rows.microtile;
}

void Prefetcher::beforeUnrolledTerms(const Microtile &micro, Value term) {
  if (!tiling.prefetches || tiling.keepsTotals || hasPanelForEachRow())
    return;
  int64_t trips = llvm::alignDown(kernel.nest.termCount(), kernel.target.panelWidth) / kUnroll;
  int64_t rowsInTrip = llvm::divideCeilSigned(tiling.rows.microtile, trips);
  Value rowsDone =
      b.min(b.mul(b.div(term, kUnroll), rowsInTrip), b.index(tiling.rows.microtile - rowsInTrip));
  auto prefetch = [&] { prefetchNextEpilogue(micro, rowsDone, rowsInTrip); };
  // To prefetch the last rows again is cheaper than a branch, unless finding them takes divisions.
  if (tiling.rows.foldedLoops.empty())
    prefetch();
  else
    b.when(b.less(b.mul(b.div(term, kUnroll), rowsInTrip), b.index(tiling.rows.microtile)),
           prefetch);
}

void Prefetcher::beforeSum(const Microtile &micro) {
  if (tiling.prefetches && !tiling.keepsTotals)
    prefetchNextEpilogue(micro, b.index(0), std::ssize(micro.rows));
}

/// The factor along the inner dimension is one stream of memory, which the hardware detects. The
/// microtiles along that dimension divide the other factor's next blocks between them.
void Prefetcher::beforeBlock(const Microtile &micro) {
  constexpr int64_t kWordsInLine = schedule::kCacheLineBytes / sizeof(int32_t);
  constexpr int64_t kMaxShare = 16;
  if (!tiling.prefetches)
    return;
  const Dimension &inner = tiling.inner();
  const Dimension &outer = tiling.outer();
  for (size_t factor : {0, 1}) {
    const Operand &operand = kernel.nest.operands[factor];
    if (!operand.runsAlong(outer.loop) || operand.runsAlong(inner.loop))
      continue;
    auto [point, leavesChain] = nextOuterStep(factor, micro);
    Value term = micro.chain.begin;
    if (leavesChain)
      term =
          b.select(leavesChain,
                   b.select(b.less(micro.chain.end, termCount), micro.chain.end, b.index(0)), term);
    const int64_t words = operand.format.size * (operand.isPadded ? 1 : outer.microtile);
    const int64_t share = std::min(
        llvm::divideCeilSigned(words, kWordsInLine * (inner.block / inner.microtile)), kMaxShare);
    Value along = tiling.rowsAreInner ? b.sub(micro.row, block.rows.begin)
                                      : b.sub(micro.column, block.columns.begin);
    Pointer first = b.advance(kernel.blockOf(factor, point, term),
                              b.mul(b.div(along, inner.microtile), share * kWordsInLine));
    for (int64_t line : llvm::seq(share))
      prefetchLine(b, b.advance(first, line * kWordsInLine), kLevel2);
  }
  if (micro.totals.address)
    for (int64_t row : llvm::seq(std::ssize(micro.rows)))
      prefetchTotals(micro, b.add(micro.chain.begin, row * kernel.target.panelWidth));
  if (!tiling.isSplitK && !kernel.nest.isCarried)
    b.when(b.less(b.add(termCount, -1), micro.chain.end),
           [&] { prefetchNextEpilogue(micro, b.index(0), std::ssize(micro.rows)); });
}

/// The outer loop's next step is further along the block, in its next chain, or in the next block.
std::pair<Point, Value> Prefetcher::nextOuterStep(size_t factor, const Microtile &micro) {
  const Range &range = tiling.rowsAreInner ? block.columns : block.rows;
  Value next = b.add(tiling.rowsAreInner ? micro.column : micro.row, tiling.outer().microtile);
  Value leavesChain;
  if (tiling.keepsTotals) {
    leavesChain = b.less(b.add(range.end, -1), next);
    Value afterChain = b.select(b.less(micro.chain.end, termCount), range.begin, next);
    next = b.select(leavesChain, afterChain, next);
  }
  // The rows of a microtile may straddle two panels, of which only the later is new.
  int64_t lastRow =
      liesAlong(kernel.nest.operands[factor], tiling.rows) ? tiling.rows.microtile - 1 : 0;
  Point point = tiling.rowsAreInner ? kernel.pointBelow(block, micro.row, next, lastRow)
                                    : kernel.pointBelow(block, next, micro.column, lastRow);
  return {point, leavesChain};
}

/// Prefetches a part of `piece`, which is one panel of terms of a microtile along `own`. All the
/// microtiles along `sharing` use that piece, so they divide the work.
void Prefetcher::prefetchPart(const Piece &piece, const Dimension &own, const Dimension &sharing,
                              const Microtile &micro) {
  const Operand &operand = kernel.nest.operands[piece.factor];
  int64_t width = kernel.target.panelWidth;
  // The piece has a row of a panel for each term, or else for each of the microtile's rows.
  bool hasRowPerTerm = liesAlong(operand, own);
  int64_t lineElements = schedule::kCacheLineBytes / schema::sizeOf(operand.type);
  int64_t linesInRow = width / lineElements;
  int64_t share = llvm::divideCeilSigned((hasRowPerTerm ? width : own.microtile) * linesInRow,
                                         sharing.block / sharing.microtile);
  // A strided convolution skips rows.
  int64_t stride =
      std::max(operand.strides[hasRowPerTerm ? kernel.nest.runLoop() : own.loop], width);
  Value along = &sharing == &tiling.rows ? b.sub(micro.row, block.rows.begin)
                                         : b.sub(micro.column, block.columns.begin);
  Value line = b.mul(b.div(along, sharing.microtile), share);
  Value row = b.div(line, linesInRow);
  Value skipped = b.index(0);
  // The terms of a panel may span several rows of an image, so the first to fetch is looked up.
  if (hasRowPerTerm && tiling.tables.isUsed())
    skipped = b.alignDown(b.rem(row, width), tiling.tables.grain);
  Point start = micro.tables.atPanel(piece.factor, piece.point, b.add(piece.term, skipped),
                                     piece.inNextChain);
  Pointer first = b.advance(
      kernel.address(piece.factor, start),
      b.add(b.mul(b.sub(row, skipped), stride), b.mul(b.rem(line, linesInRow), lineElements)));
  for (int64_t next : llvm::seq(share)) {
    int64_t distance = next / linesInRow * stride + next % linesInRow * lineElements;
    prefetchLine(b, b.advance(first, distance), kLevel2);
  }
}

/// A short sum ends too soon to prefetch for its own epilogue, so it prefetches for the next one.
void Prefetcher::prefetchNextEpilogue(const Microtile &micro, Value firstRow, int64_t count) {
  int64_t down = tiling.rowsAreInner ? tiling.rows.microtile : 0;
  int64_t across = tiling.rowsAreInner ? 0 : tiling.columns.microtile;
  for (int64_t row : llvm::seq(count))
    prefetchEpilogueRow(
        kernel.pointBelow(block, b.add(micro.row, firstRow), micro.column, down + row)
            .shifted(tiling.columns.loop, across));
}

/// The epilogue touches its tensors, such as a weight and its moments, once and in a burst. Those
/// that it writes are prefetched for ownership.
void Prefetcher::prefetchEpilogueRow(const Point &row) {
  for (auto [index, operand] : llvm::enumerate(kernel.nest.operands)) {
    if (operand.role == vt::Access::Role::Term || operand.isOverwritten ||
        !operand.computed.empty() || !operand.runsAlong(tiling.rows.loop) ||
        !operand.runsAlong(tiling.columns.loop))
      continue;
    int64_t lineElements = schedule::kCacheLineBytes / schema::sizeOf(operand.type);
    for (int64_t column = 0; column < tiling.columns.microtile; column += lineElements)
      prefetchLine(b, kernel.address(index, row.shifted(tiling.columns.loop, column)), kLevel1,
                   operand.role == vt::Access::Role::Result);
  }
}

} // namespace voltaic::cpu
