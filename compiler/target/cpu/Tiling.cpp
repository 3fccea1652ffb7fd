#include "compiler/target/cpu/Tiling.h"

#include "compiler/schedule/Cost.h"
#include "compiler/schedule/Storage.h"

using llvm::divideCeilSigned;

namespace voltaic::cpu {
namespace {

/// Below about five microseconds, handing a tile to another core costs more than it saves.
constexpr double kMinCyclesInTile = 16'000;
/// The cost of fetching a line that another core wrote. Of 8, 32 and 64, this did best on Zen 3.
constexpr int64_t kCyclesPerLine = 32;
/// This many tiles let a desktop's twenty threads balance their load.
constexpr int64_t kMaxTiles = 64;
/// A long sum is bound by its loads in a smaller block, so it gets one only to occupy threads.
constexpr int64_t kMinInBlock = 1024;
constexpr int64_t kMinTiles = 16;
/// With a narrower block, the other factor would stream past faster than memory can bring it.
constexpr int64_t kMinStaying = 48;
/// More rows than this need more address registers than x86-64 has.
constexpr int64_t kMaxRowsInMicrotile = 12;
/// A row loop of this size keeps the FMA units as busy as a longer one.
constexpr int64_t kMinGoodRows = 7;
/// This many independent sums hide the latency of an addition.
constexpr int64_t kIndependentSums = 8;

bool isTerm(const Operand &operand) { return operand.role == vt::Access::Role::Term; }

int64_t chooseRowLoop(vt::GroupOp group, const Nest &nest, int64_t columnLoop) {
  if (group.getKind() == vt::GroupKind::Relayout)
    return nest.operands.front().innermostLoop;
  if (group.getKind() == vt::GroupKind::Scatter) {
    for (int64_t loop : llvm::seq(nest.parallelLoops))
      if (!nest.operands.front().runsAlong(loop))
        return loop;
    return vt::kNoLoop;
  }
  auto reusesVectors = [&](int64_t loop) {
    return llvm::none_of(nest.operands, [&](const Operand &operand) {
      return isTerm(operand) && operand.runsAlong(loop) && operand.runsAlong(columnLoop);
    });
  };
  auto distanceOfRows = [&](int64_t loop) {
    int64_t distance = 0;
    for (const Operand &operand : nest.operands)
      if (isTerm(operand) || !group.reduces())
        distance = std::max(distance, std::abs(operand.strides[loop]));
    return distance;
  };
  auto merit = [&](int64_t loop) {
    return std::tuple(reusesVectors(loop), std::min(nest.sizes[loop], kMinGoodRows),
                      -distanceOfRows(loop), loop);
  };
  int64_t best = vt::kNoLoop;
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != columnLoop && nest.sizes[loop] > 1 &&
        (best == vt::kNoLoop || merit(loop) > merit(best)))
      best = loop;
  return best;
}

/// Takes as many rows as fit in registers, or a few less if the last microtile would be too short.
int64_t rowsInContraction(int64_t size, int64_t vectors, const schedule::Target &target) {
  auto slots = [&](int64_t rows) {
    return rows == 0 ? 0 : std::max(rows * vectors, kIndependentSums);
  };
  auto waste = [&](int64_t rows) {
    return (size / rows * slots(rows) + slots(size % rows)) * 16 / (size * vectors);
  };
  int64_t limit = std::min(target.accumulators / vectors, kMaxRowsInMicrotile);
  int64_t best = limit;
  for (int64_t rows = limit - 1; 3 * rows > 2 * limit; --rows)
    if (waste(rows) < waste(best))
      best = rows;
  return best;
}

int64_t rowsInMicrotile(vt::GroupOp group, const Nest &nest, int64_t size, int64_t vectors,
                        const schedule::Target &target) {
  if (group.getKind() == vt::GroupKind::Relayout)
    return target.lanes;
  if (group.getKind() == vt::GroupKind::Contract)
    return rowsInContraction(size, vectors, target);
  bool isChained =
      group.getKind() == vt::GroupKind::SumChains || group.getKind() == vt::GroupKind::Max;
  return isChained && !nest.vectorizesSum() ? std::max<int64_t>(kIndependentSums / vectors / 2, 1)
                                            : 1;
}

/// The largest operand should be walked once, in the order of its memory.
bool chooseRowsInner(const Nest &nest, int64_t rowLoop, int64_t columnLoop) {
  const Operand &largest =
      *llvm::max_element(nest.operands, [](const Operand &a, const Operand &b) {
        return a.touchedBytes < b.touchedBytes;
      });
  if (!largest.runsAlong(columnLoop))
    return false;
  return !largest.runsAlong(rowLoop) || largest.isPadded;
}

/// Cuts `dimension` into about `count` blocks of equal size.
void cut(Dimension &dimension, int64_t count) {
  dimension.block = divideCeilSigned(dimension.microtiles(), count) * dimension.microtile;
}

/// The fewest blocks that have no more than about `elements` each.
int64_t blocksOfAtMost(const Dimension &dimension, int64_t elements) {
  return divideCeilSigned(dimension.microtiles(),
                          divideCeilSigned(std::max<int64_t>(elements, 1), dimension.microtile));
}

} // namespace

Tiling::Tiling(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
               const Tactic &tactic)
    : prefetches(tactic.prefetches) {
  if (nest.vectorLoop != vt::kNoLoop && !nest.vectorizesSum()) {
    lanes = target.lanes;
    columns.loop = nest.vectorLoop;
    columns.size = nest.sizes[columns.loop];
    columns.microtile = target.panelWidthFor(columns.size);
  }
  rows.loop = chooseRowLoop(group, nest, columns.loop);
  rows.size = nest.sizeOf(rows.loop);
  rows.microtile = rowsInMicrotile(group, nest, rows.size, vectorsInMicrotile(), target);
  if (group.getKind() == vt::GroupKind::Contract)
    rows.microtile = std::max<int64_t>(rows.microtile - tactic.fewerRows, 1);
  if (group.getKind() != vt::GroupKind::Relayout)
    rows.microtile = std::min(rows.microtile, rows.size);
  rowsAreInner = chooseRowsInner(nest, rows.loop, columns.loop) != tactic.interchangesLoops;
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != rows.loop && loop != columns.loop) {
      otherLoops.push_back(loop);
      otherPoints *= nest.sizes[loop];
    }
  if (group.getSparse()) {
    cutSparse(group, target);
    return;
  }

  // A scatter reads the indices of a term once for as many columns as its block has.
  rowsAreInner &= group.getKind() != vt::GroupKind::Scatter;
  Dimension &fast = rowsAreInner ? rows : columns;
  Dimension &slow = rowsAreInner ? columns : rows;
  bool isChained = group.sumsInChains();
  std::optional<vt::Part> part = vt::Part::of(group);
  keepsTotals = isChained &&
                (part ? !part->isOneChain : nest.isCarried || nest.termCount() > vt::kChainLength);

  // What a chain reads across the inner dimension is read again for each outer step, so it has to
  // stay in the cache, beside the totals.
  int64_t fastBlocks = 1;
  int64_t slowBlocks = 1;
  int64_t elementBytes = 1;
  for (const Operand &operand : nest.operands)
    elementBytes = std::max(elementBytes, schema::sizeOf(operand.type));
  auto cachedElements = static_cast<int64_t>(tactic.cache * target.cacheBytes) / elementBytes;
  if (isChained)
    fastBlocks =
        blocksOfAtMost(fast, cachedElements / 2 / std::min(nest.termCount(), vt::kChainLength));
  // If all the chains stay in the cache, the next block can use them too.
  int64_t staying = cachedElements / nest.termCount();
  if (keepsTotals && group.getKind() == vt::GroupKind::Contract && fast.size > staying) {
    innerStaysCached = staying >= kMinStaying;
    if (innerStaysCached)
      fastBlocks = std::max(fastBlocks, blocksOfAtMost(fast, staying));
  }
  bool scatters = group.getKind() == vt::GroupKind::Scatter;
  if (scatters)
    fastBlocks = blocksOfAtMost(fast, cachedElements / 4 / slow.microtile);
  innerFillsCache = fastBlocks > 1;
  cut(fast, fastBlocks);
  if (keepsTotals || scatters)
    slowBlocks = blocksOfAtMost(slow, cachedElements / 4 / fast.block);

  double cycles = nest.share * schedule::computeCycles(group, nest.vectorLoop, target);
  for (const Operand &operand : nest.operands)
    cycles +=
        static_cast<double>(operand.touchedBytes) / schedule::kCacheLineBytes * kCyclesPerLine;
  auto wanted = static_cast<int64_t>(std::clamp<double>(cycles / kMinCyclesInTile, 1, kMaxTiles));
  if (nest.isInKernel)
    wanted = 1;
  if (group.getSplitKBytes() > 0) {
    cutSplitK(nest, std::max<int64_t>(static_cast<int64_t>(tactic.tiles * wanted), 1));
    return;
  }
  if (keepsTotals)
    wanted =
        std::min(wanted, std::max(kMinTiles, otherPoints * rows.size * columns.size / kMinInBlock));
  reason = nest.isInKernel       ? "one thread runs all of this tile of the region"
           : wanted == 1         ? "there is too little work to share"
           : wanted == kMaxTiles ? "that is enough for twenty threads to balance their load"
                                 : "a smaller tile would cost more to hand over than it saves";
  if (fastBlocks * slowBlocks * otherPoints > wanted && fastBlocks * slowBlocks > 1)
    reason = "what a block reads again has to stay in the level-2 cache";
  wanted = std::max<int64_t>(static_cast<int64_t>(tactic.tiles * wanted), 1);
  otherPointsInTile = divideCeilSigned(otherPoints, wanted);
  wanted = divideCeilSigned(wanted, otherPoints);
  cut(slow, std::max(slowBlocks, divideCeilSigned(wanted, fast.blocks())));
  cut(fast, std::max(fastBlocks, wanted / slow.blocks()));

  int64_t scratchElements = keepsTotals && !nest.isCarried ? rows.block * columns.block
                                                           : rows.microtile * columns.microtile;
  if (group.getKind() == vt::GroupKind::SumLanes)
    scratchElements *= vt::kSumLanes;
  if (scatters)
    scratchElements = 2 * rows.block * columns.block;
  scratchBytes = group.reduces() ? scratchElements * vt::kAccumulatorBytes : 0;
}

void Tiling::cutSplitK(const Nest &nest, int64_t tiles) {
  isSplitK = true;
  chains = divideCeilSigned(nest.termCount(), vt::kChainLength) + (nest.leavesChainsOpen ? 1 : 0);
  chainsInTile = divideCeilSigned(chains, tiles);
  cut(rows, 1);
  cut(columns, 1);
  otherPointsInTile = otherPoints;
  prefetches = false;
  scratchBytes = rows.microtile * columns.microtile * vt::kAccumulatorBytes;
  reason = "the sum is long and has few results, so a tile is some of its chains, and the last to "
           "end adds them up in order";
}

} // namespace voltaic::cpu
