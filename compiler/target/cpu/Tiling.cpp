#include "compiler/target/cpu/Tiling.h"

#include "compiler/schedule/Cost.h"
#include "compiler/schedule/Storage.h"
#include "runtime/abi/Pieces.h"

#include <mlir/Dialect/Math/IR/Math.h>

#include <numeric>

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
/// If a block fetches both factors for itself, it has to be larger, and its pieces occupy threads.
constexpr int64_t kMinInStreamedBlock = 8192;
constexpr int64_t kMinStreamedTiles = 8;
/// Finding the rows of a microtile in several loops takes as long as this many terms, on Zen 3.
constexpr int64_t kTermsForFolding = 10;
/// With a narrower block, the other factor would stream past faster than memory can bring it.
constexpr int64_t kMinStaying = 48;
/// More rows than this need more address registers than x86-64 has.
constexpr int64_t kMaxRowsInMicrotile = 12;
/// A row loop of this size keeps the FMA units as busy as a longer one.
constexpr int64_t kMinGoodRows = 7;
/// This many independent sums hide the latency of an addition.
constexpr int64_t kIndependentSums = 8;
/// Larger microtiles spend too little on their loop for unrolling to gain. On Zen 3 it gains most
/// when the core's other thread is busy.
constexpr int64_t kMaxUnrolledFmas = 256;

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

/// The time that `size` rows take in microtiles of `rows`, counted in FMAs for each term.
int64_t slotsOfRows(int64_t size, int64_t rows, int64_t vectors) {
  auto slots = [&](int64_t count) {
    return count == 0 ? 0 : std::max(count * vectors, kIndependentSums);
  };
  return size / rows * slots(rows) + slots(size % rows);
}

/// Without a dot product, bytes are multiplied in steps whose results need registers too.
int64_t accumulatorsOf(vt::GroupOp group, const schedule::Target &target) {
  if (group.multipliesInt8() && target.byteProducts == schedule::ByteProducts::X86Pairs)
    return target.accumulators * 2 / 3;
  if (group.multipliesInt8() && target.byteProducts == schedule::ByteProducts::ArmPairs)
    return target.accumulators * 3 / 5;
  return target.accumulators;
}

/// Takes as many rows as fit in registers, or a few less if the last microtile would be too short.
int64_t rowsInContraction(int64_t size, int64_t vectors, int64_t accumulators) {
  auto waste = [&](int64_t rows) {
    return slotsOfRows(size, rows, vectors) * 16 / (size * vectors);
  };
  int64_t limit = std::min(accumulators / vectors, kMaxRowsInMicrotile);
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
    return rowsInContraction(size, vectors, accumulatorsOf(group, target));
  bool isChained =
      group.getKind() == vt::GroupKind::SumChains || group.getKind() == vt::GroupKind::Max;
  return isChained && !nest.vectorizesSum() ? std::max<int64_t>(kIndependentSums / vectors / 2, 1)
                                            : 1;
}

/// A polynomial is a chain of dependent FMAs, of which a processor sees too few at a time. Four
/// vectors did best on Zen 3. An optimizer's update waits for memory instead, and would only lose.
int64_t rowsInEpilogue(vt::GroupOp group, int64_t vectors, const schedule::Target &target) {
  constexpr int64_t kVectorsTogether = 4;
  constexpr int64_t kMinFmas = 6;
  constexpr int64_t kMaxFmas = 64;
  // An FMA that waits for the one before takes as long as this many of a contraction's operations.
  constexpr int64_t kSlowdown = 32;
  auto fmas = llvm::count_if(group.getEpilogue().front(), llvm::IsaPred<mlir::math::FmaOp>);
  bool gains = fmas >= kMinFmas && fmas <= kMaxFmas &&
               kSlowdown * fmas * llvm::product_of(group.getSizes()) >= target.hotOperations;
  return gains ? divideCeilSigned(kVectorsTogether, vectors) : 1;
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

/// Whether a step along the rows is a step along a panel in every operand that takes one.
bool readsOnlyPanels(const Nest &nest, int64_t rowLoop, int64_t columnLoop) {
  return llvm::all_of(nest.operands, [&](const Operand &operand) {
    return !operand.runsAlong(rowLoop) || operand.crossesPanels(columnLoop);
  });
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

/// Makes at least `count` blocks, as nearly square as may be, which read the least for their work.
void cutIntoSquares(Dimension &rows, Dimension &columns, int64_t count) {
  while (rows.blocks() * columns.blocks() < count) {
    bool cutsRows = rows.block > rows.microtile &&
                    (rows.block > columns.block || columns.block == columns.microtile);
    Dimension &longer = cutsRows ? rows : columns;
    if (longer.block == longer.microtile)
      return;
    cut(longer, blocksOfAtMost(longer, longer.block - longer.microtile));
  }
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
  const bool isContraction = group.getKind() == vt::GroupKind::Contract;
  const bool quantizes = group.getKind() == vt::GroupKind::Quantize;
  if (quantizes) {
    findLinesAndTerms(group, nest);
    epilogueRows = std::min(rowsInEpilogue(group, vectorsInMicrotile(), target), rows.size);
  } else {
    chooseMicrotile(group, nest, target, tactic);
  }
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != rows.loop && loop != columns.loop && !llvm::is_contained(rows.foldedLoops, loop) &&
        !llvm::is_contained(columns.foldedLoops, loop)) {
      otherLoops.push_back(loop);
      otherPoints *= nest.sizes[loop];
    }
  if (group.getSparse()) {
    cutSparse(group, target);
    return;
  }

  // A scatter reads the indices of a term once for as many columns as its block has.
  rowsAreInner &= group.getKind() != vt::GroupKind::Scatter;
  std::optional<vt::Part> part = vt::Part::of(group);
  keepsTotals = group.sumsInChains() &&
                (part ? !part->isOneChain : nest.isCarried || nest.termCount() > vt::kChainLength);

  double cycles = nest.share * schedule::computeCycles(group, nest.vectorLoop, target);
  for (const Operand &operand : nest.operands)
    cycles +=
        static_cast<double>(operand.touchedBytes) / schedule::kCacheLineBytes * kCyclesPerLine;
  isHot = isContraction && group.getFlops() >= target.hotOperations;
  unrollsPanels = isHot && target.panelWidth * target.accumulators <= kMaxUnrolledFmas;
  auto wanted = static_cast<int64_t>(std::clamp<double>(cycles / kMinCyclesInTile, 1, kMaxTiles));
  if (nest.isInKernel)
    wanted = 1;
  const auto tiles = std::max<int64_t>(static_cast<int64_t>(tactic.tiles * wanted), 1);
  if (quantizes)
    cutQuantizer(group, nest, target, tiles);
  else if (group.getSplitKBytes() > 0)
    cutSplitK(nest, tiles);
  else
    cutBlocks(group, nest, static_cast<int64_t>(tactic.cache * target.cacheBytes), wanted,
              tactic.tiles);
  // Each tile of a scatter reads all the ids, however small it is.
  if ((launchTiles() > 1 || quantizes) && !nest.isInKernel &&
      group.getKind() != vt::GroupKind::Scatter)
    chooseHalvings(cycles / static_cast<double>(launchTiles()), group.getKind());
  if (isContraction && !group.multipliesInt8())
    placeTables(group, nest, target);
}

void Tiling::chooseMicrotile(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
                             const Tactic &tactic) {
  rows.loop = chooseRowLoop(group, nest, columns.loop);
  rows.size = nest.sizeOf(rows.loop);
  bool isContraction = group.getKind() == vt::GroupKind::Contract;
  if (isContraction && !group.getSparse() && rows.loop != vt::kNoLoop)
    foldRows(nest, accumulatorsOf(group, target));
  rows.microtile = rowsInMicrotile(group, nest, rows.size, vectorsInMicrotile(), target);
  if (isContraction)
    rows.microtile = std::max<int64_t>(rows.microtile - tactic.fewerRows, 1);
  epilogueRows = rowsInEpilogue(group, vectorsInMicrotile(), target);
  if (group.getKind() == vt::GroupKind::Map)
    rows.microtile = epilogueRows;
  if (group.getKind() != vt::GroupKind::Relayout)
    rows.microtile = std::min(rows.microtile, rows.size);
  epilogueRows = std::min(epilogueRows, rows.microtile);
  rowsAreInner = chooseRowsInner(nest, rows.loop, columns.loop) != tactic.interchangesLoops;
}

/// Lets the rows run over all the loops that the factors use as they use the row loop. Only the
/// last microtile is then short, and a block can have many rows, however narrow an image is.
void Tiling::foldRows(const Nest &nest, int64_t accumulators) {
  // The tiles of a region hand a carried sum on in the order of its rows, so all of them must fold
  // alike, however many terms each has.
  auto summed = llvm::ArrayRef(nest.wholeSizes).drop_front(nest.parallelLoops);
  int64_t terms = llvm::product_of(summed);
  int64_t vectors = vectorsInMicrotile();
  int64_t height = std::min(rowsInContraction(rows.size, vectors, accumulators), rows.size);
  int64_t busy = rows.size * vectors;
  int64_t idle = slotsOfRows(rows.size, height, vectors) - busy;
  if (nest.bandedLoop != vt::kNoLoop ||
      (terms <= vt::kChainLength && idle * terms <= busy * kTermsForFolding))
    return;
  for (int64_t loop : llvm::seq(nest.parallelLoops))
    if (loop != columns.loop && nest.sizes[loop] > 1 &&
        llvm::all_of(nest.operands, [&](const Operand &operand) {
          return !isTerm(operand) || operand.runsAlong(loop) == operand.runsAlong(rows.loop);
        }))
      rows.foldedLoops.push_back(loop);
  // The row loop is the one with the closest elements, so it goes innermost. But the taps of a
  // window that slides by one element for each term share cache lines too, and the result is in
  // their order.
  int64_t last = rows.foldedLoops.back();
  int64_t run = schedule::lastNonUnitAxis(summed);
  bool slides = run >= 0 && llvm::any_of(nest.operands, [&](const Operand &operand) {
                  return isTerm(operand) && operand.runsAlong(last) &&
                         operand.strides[last] == operand.strides[nest.parallelLoops + run];
                });
  if (!slides)
    std::ranges::stable_partition(rows.foldedLoops,
                                  [&](int64_t loop) { return loop != rows.loop; });
  rows.size = 1;
  for (int64_t loop : rows.foldedLoops)
    rows.size *= nest.sizes[loop];
  rows.loop = rows.foldedLoops.pop_back_val();
}

/// Cuts blocks for the cache, and further to make about `wanted` times `tileFactor` tiles.
void Tiling::cutBlocks(vt::GroupOp group, const Nest &nest, int64_t cacheBytes, int64_t wanted,
                       double tileFactor) {
  Dimension &fast = rowsAreInner ? rows : columns;
  Dimension &slow = rowsAreInner ? columns : rows;

  // What a chain reads across the inner dimension is read again for each outer step, so it has to
  // stay in the cache, beside the totals.
  int64_t fastBlocks = 1;
  int64_t slowBlocks = 1;
  int64_t elementBytes = 1;
  for (const Operand &operand : nest.operands)
    elementBytes = std::max(elementBytes, schema::sizeOf(operand.type));
  int64_t cachedElements = cacheBytes / elementBytes;
  const int64_t cachedTerms = group.multipliesInt8() ? cacheBytes : cachedElements;
  if (group.sumsInChains())
    fastBlocks =
        blocksOfAtMost(fast, cachedTerms / 2 / std::min(nest.termCount(), vt::kChainLength));
  // If all the chains stay in the cache, the next block can use them too.
  int64_t staying = cachedTerms / nest.termCount();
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

  int64_t results = otherPoints * rows.size * columns.size;
  if (!innerStaysCached)
    wanted = std::min(wanted, std::max(kMinStreamedTiles, results / kMinInStreamedBlock));
  else if (keepsTotals)
    wanted = std::min(wanted, std::max(kMinTiles, results / kMinInBlock));
  reason = nest.isInKernel       ? "one thread runs all of this tile of the region"
           : wanted == 1         ? "there is too little work to share"
           : wanted == kMaxTiles ? "that is enough for twenty threads to balance their load"
                                 : "a smaller tile would cost more to hand over than it saves";
  if (fastBlocks * slowBlocks * otherPoints > wanted && fastBlocks * slowBlocks > 1)
    reason = "what a block reads again has to stay in the level-2 cache";
  wanted = std::max<int64_t>(static_cast<int64_t>(tileFactor * wanted), 1);
  // One panel at many points is one long stream of memory, where many panels would be short ones.
  int64_t strips = 1;
  if (rowsAreInner && !keepsTotals && !scatters && otherPoints > 1 &&
      readsOnlyPanels(nest, rows.loop, columns.loop))
    slowBlocks = strips = std::min(columns.microtiles(), wanted);
  otherPointsInTile = divideCeilSigned(otherPoints, divideCeilSigned(wanted, strips));
  wanted = divideCeilSigned(wanted, otherPoints);
  if (innerStaysCached) {
    cut(slow, std::max(slowBlocks, divideCeilSigned(wanted, fast.blocks())));
    cut(fast, std::max(fastBlocks, wanted / slow.blocks()));
  } else {
    cut(slow, slowBlocks);
    cutIntoSquares(rows, columns, wanted);
  }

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
  innerStaysCached = false;
  scratchBytes = rows.microtile * columns.microtile * vt::kAccumulatorBytes;
  reason = "the sum is long and has few results, so a tile is some of its chains, and the last to "
           "end adds them up in order";
}

void Tiling::chooseHalvings(double cyclesInTile, vt::GroupKind kind) {
  // The size of a piece so far, in chains, points and microtiles.
  int64_t ownChains = chainsInTile;
  int64_t points = otherPointsInTile;
  int64_t down = rows.block / rows.microtile;
  int64_t across = columns.block / columns.microtile;
  auto halve = [&](Halving what, int64_t &count) {
    halvings.push_back(what);
    count = divideCeilSigned(count, 2);
  };
  for (uint32_t times = 1;
       times <= schema::kMaxHalvings && cyclesInTile >= kMinCyclesInTile * (1U << times); ++times) {
    // A contraction's pieces should be square, and others should leave the inner dimension whole.
    bool prefersRows = kind == vt::GroupKind::Contract
                           ? down * rows.microtile > across * columns.microtile
                           : !rowsAreInner;
    if (ownChains > 1)
      halve(Halving::Chains, ownChains);
    else if (points > 1)
      halve(Halving::Points, points);
    else if (kind == vt::GroupKind::Quantize)
      halve(Halving::Lines, down);
    else if (down > 1 && (prefersRows || across == 1))
      halve(Halving::Rows, down);
    else if (across > 1)
      halve(Halving::Columns, across);
  }
}

void Tiling::placeTables(vt::GroupOp group, const Nest &nest, const schedule::Target &target) {
  // A table holds offsets as i32, and says nothing of the loops' own indices.
  bool fits =
      group.getPrologue().getOps<vt::IndexOp>().empty() &&
      llvm::all_of(nest.operands, [](const Operand &operand) {
        return !isTerm(operand) || (operand.computed.empty() &&
                                    operand.bytes / schema::sizeOf(operand.type) <= INT32_MAX);
      });
  if (!fits || nest.runLength() == nest.termCount() || nest.termCount() < target.panelWidth)
    return;
  tables.start = llvm::alignTo(scratchBytes, schedule::kCacheLineBytes);
  tables.grain = std::gcd(nest.runLength(), unrollsPanels ? target.panelWidth : kUnroll);
  // A table begins with a panel of terms, and a chain may begin inside that.
  bool startsAnywhere = vt::Part::of(group) || nest.leavesChainsOpen;
  tables.terms = llvm::alignTo(std::min(nest.termCount(), vt::kChainLength) +
                                   (startsAnywhere ? target.panelWidth : 0),
                               tables.grain * target.lanes);
  tables.chains = prefetches && keepsTotals ? 2 : 1;
  scratchBytes = tables.start + static_cast<int64_t>(group.getTerms().size()) * tables.entries() *
                                    schema::sizeOf(vt::DType::I32);
}

} // namespace voltaic::cpu
