#include "compiler/target/cpu/Tiling.h"

#include "compiler/ir/Part.h"
#include "compiler/schedule/Cost.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Sparse.h"
#include "compiler/schedule/Storage.h"

using llvm::divideCeilSigned;

namespace voltaic::cpu {
namespace {

/// About five microseconds: below that, handing a tile to another core costs more than it saves.
constexpr double kLeastCyclesInTile = 16'000;
/// To fetch a line that another core wrote. Of 8, 32 and 64, this gave the best tiles on Zen 3.
constexpr int64_t kCyclesPerLine = 32;
/// Enough for a desktop's twenty threads to balance their load.
constexpr int64_t kMostTiles = 64;
/// A smaller block of a long sum waits for its factors, so it is only cut to give threads work.
constexpr int64_t kLeastInBlock = 1024;
constexpr int64_t kFewestTiles = 16;
/// With a narrower block, the other factor would stream past faster than memory can bring it.
constexpr int64_t kFewestStaying = 48;
/// More rows than this need more address registers than x86-64 has.
constexpr int64_t kMostRowsInTile = 12;
/// A row loop of this size keeps the FMA units as busy as a longer one.
constexpr int64_t kFewestGoodRows = 7;
/// Sums that cover the latency of an addition.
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
    return std::tuple(reusesVectors(loop), std::min(nest.sizes[loop], kFewestGoodRows),
                      -distanceOfRows(loop), loop);
  };
  int64_t best = vt::kNoLoop;
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != columnLoop && nest.sizes[loop] > 1 &&
        (best == vt::kNoLoop || merit(loop) > merit(best)))
      best = loop;
  return best;
}

/// As many rows as fit, or a few less if the last tile would otherwise be too short to be fast.
int64_t rowsInContraction(int64_t size, int64_t vectors, const schedule::Target &target) {
  auto slots = [&](int64_t rows) {
    return rows == 0 ? 0 : std::max(rows * vectors, kIndependentSums);
  };
  auto waste = [&](int64_t rows) {
    return (size / rows * slots(rows) + slots(size % rows)) * 16 / (size * vectors);
  };
  int64_t most = std::min(target.accumulators / vectors, kMostRowsInTile);
  int64_t best = most;
  for (int64_t rows = most - 1; 3 * rows > 2 * most; --rows)
    if (waste(rows) < waste(best))
      best = rows;
  return best;
}

int64_t rowsInTile(vt::GroupOp group, const Nest &nest, int64_t size, int64_t vectors,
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
  const Operand &largest = *llvm::max_element(
      nest.operands, [](const Operand &a, const Operand &b) { return a.bytes < b.bytes; });
  if (!largest.runsAlong(columnLoop))
    return false;
  return !largest.runsAlong(rowLoop) || largest.isPadded;
}

/// Cuts `dimension` into about `count` blocks of equal size.
void cut(Dimension &dimension, int64_t count) {
  dimension.block = divideCeilSigned(dimension.tiles(), count) * dimension.tile;
}

/// The fewest blocks that have no more than about `elements` each.
int64_t blocksOfAtMost(const Dimension &dimension, int64_t elements) {
  return divideCeilSigned(dimension.tiles(),
                          divideCeilSigned(std::max<int64_t>(elements, 1), dimension.tile));
}

} // namespace

Tiling::Tiling(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
               const Tactic &tactic)
    : prefetches(tactic.prefetches) {
  if (nest.vectorLoop != vt::kNoLoop && !nest.vectorizesSum()) {
    lanes = target.lanes;
    columns.loop = nest.vectorLoop;
    columns.size = nest.sizes[columns.loop];
    columns.tile = target.panelWidthFor(columns.size);
  }
  rows.loop = chooseRowLoop(group, nest, columns.loop);
  rows.size = nest.sizeOf(rows.loop);
  rows.tile = rowsInTile(group, nest, rows.size, vectorsInTile(), target);
  if (group.getKind() == vt::GroupKind::Contract)
    rows.tile = std::max<int64_t>(rows.tile - tactic.fewerRows, 1);
  if (group.getKind() != vt::GroupKind::Relayout)
    rows.tile = std::min(rows.tile, rows.size);
  rowsAreInner = chooseRowsInner(nest, rows.loop, columns.loop) != tactic.turnsWalk;
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != rows.loop && loop != columns.loop) {
      otherLoops.push_back(loop);
      otherPoints *= nest.sizes[loop];
    }
  if (schedule::isSparse(group)) {
    cutSparse(group, target);
    return;
  }

  Dimension &fast = rowsAreInner ? rows : columns;
  Dimension &slow = rowsAreInner ? columns : rows;
  bool isChained =
      group.getKind() == vt::GroupKind::Contract || group.getKind() == vt::GroupKind::SumChains;
  std::optional<vt::Part> part = vt::Part::of(group);
  keepsTotals = isChained && (part ? !part->isOneChain : nest.termCount() > vt::kChainLength);

  // What a chain reads across the inner dimension is read again for each outer step, so it has to
  // stay in the cache, beside the totals.
  int64_t fastBlocks = 1;
  int64_t slowBlocks = 1;
  auto cachedElements =
      static_cast<int64_t>(tactic.cache * target.cacheBytes) / schedule::kElementBytes;
  if (isChained)
    fastBlocks =
        blocksOfAtMost(fast, cachedElements / 2 / std::min(nest.termCount(), vt::kChainLength));
  // Better still if all its chains stay, for the next block to use.
  int64_t staying = cachedElements / nest.termCount();
  if (keepsTotals && group.getKind() == vt::GroupKind::Contract && fast.size > staying) {
    innerStays = staying >= kFewestStaying;
    if (innerStays)
      fastBlocks = std::max(fastBlocks, blocksOfAtMost(fast, staying));
  }
  bool scatters = group.getKind() == vt::GroupKind::Scatter;
  if (scatters)
    fastBlocks = blocksOfAtMost(fast, cachedElements / 4 / slow.tile);
  innerFillsCache = fastBlocks > 1;
  cut(fast, fastBlocks);
  if (keepsTotals || scatters)
    slowBlocks = blocksOfAtMost(slow, cachedElements / 4 / fast.block);

  double cycles = schedule::computeCycles(group, nest.vectorLoop, target);
  for (const Operand &operand : nest.operands)
    cycles += static_cast<double>(operand.bytes) / schedule::kCacheLineBytes * kCyclesPerLine;
  auto wanted =
      static_cast<int64_t>(std::clamp<double>(cycles / kLeastCyclesInTile, 1, kMostTiles));
  if (group->hasAttr(vt::kChainBytesAttr)) {
    shareChains(nest, std::max<int64_t>(static_cast<int64_t>(tactic.tiles * wanted), 1));
    return;
  }
  if (keepsTotals)
    wanted = std::min(
        wanted, std::max(kFewestTiles, otherPoints * rows.size * columns.size / kLeastInBlock));
  reason = wanted == 1            ? "there is too little work to share"
           : wanted == kMostTiles ? "that is enough for twenty threads to balance their load"
                                  : "a smaller tile would cost more to hand over than it saves";
  if (fastBlocks * slowBlocks * otherPoints > wanted && fastBlocks * slowBlocks > 1)
    reason = "what a block reads again has to stay in the level-2 cache";
  wanted = std::max<int64_t>(static_cast<int64_t>(tactic.tiles * wanted), 1);
  otherPointsInTile = divideCeilSigned(otherPoints, wanted);
  wanted = divideCeilSigned(wanted, otherPoints);
  cut(slow, std::max(slowBlocks, divideCeilSigned(wanted, fast.blocks())));
  cut(fast, std::max(fastBlocks, wanted / slow.blocks()));

  int64_t scratchElements = keepsTotals ? rows.block * columns.block : rows.tile * columns.tile;
  if (group.getKind() == vt::GroupKind::SumLanes)
    scratchElements *= vt::kSumLanes;
  if (scatters)
    scratchElements = 2 * rows.block * columns.block;
  scratchBytes = group.reduces() ? scratchElements * schedule::kElementBytes : 0;
}

void Tiling::shareChains(const Nest &nest, int64_t tiles) {
  sharesChains = true;
  chains = divideCeilSigned(nest.termCount(), vt::kChainLength);
  chainsInTile = divideCeilSigned(chains, tiles);
  cut(rows, 1);
  cut(columns, 1);
  otherPointsInTile = otherPoints;
  prefetches = false;
  scratchBytes = rows.tile * columns.tile * schedule::kElementBytes;
  reason = "the sum is long and has few results, so a tile is some of its chains, and the last to "
           "end adds them up in order";
}

} // namespace voltaic::cpu
