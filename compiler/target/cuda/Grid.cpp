#include "compiler/target/cuda/Grid.h"

#include "compiler/target/cuda/Indexing.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// A longer body is limited by its arithmetic, and four copies would only slow the compiler.
constexpr int64_t kMostOpsInVectorBody = 160;
/// The floats in the least piece of memory that can be fetched.
constexpr int64_t kSector = 8;

int64_t powerOfTwoAbove(int64_t count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(count)); }

int64_t chainsOf(const Stage &stage) {
  return stage.isOneChain() ? 1 : divideCeilSigned(stage.summed().size(), vt::kChainLength);
}

/// Whether a warp reads the largest term better along the sum than across the points.
bool liesAlongSum(const Stage &stage) {
  if (stage.terms.empty())
    return true;
  const Operand &largest = *llvm::max_element(stage.terms, [](const Operand &a, const Operand &b) {
    return a.view.elements < b.view.elements;
  });
  return densityAlong(largest, stage.summed()) > densityAlong(largest, stage.points());
}

int64_t pointsInLoneBlock(const Stage &stage, const Card &card) {
  int64_t points = stage.points().size();
  bool fillsCard = points >= card.multiprocessors * card.threads / 2;
  if (stage.kind == Stage::Kind::Map)
    return kBlockThreads * (fillsCard ? widthAlong(stage, stage.points()) : 1);
  if (int64_t lanes = lanesOf(stage))
    return kBlockThreads / lanes;
  if (fillsCard)
    return kBlockThreads;
  return std::max(kBlockThreads / powerOfTwoAbove(chainsOf(stage)),
                  liesAlongSum(stage) ? 1 : kSector);
}

/// Enough rows to keep a block's threads busy; more only once there are blocks to spare.
int64_t rowsInFusedBlock(const Task &task, const Card &card) {
  constexpr int64_t kMostWork = 16 * kBlockThreads;
  int64_t work = 1;
  for (const Stage &stage : task.stages)
    work = std::max(work, stage.points().size() / task.rows * stage.summed().size());
  int64_t spare = std::min(kMostWork / work, task.rows / (4 * card.multiprocessors));
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max({int64_t{1}, kBlockThreads / work, spare})));
}

} // namespace

int64_t countOps(Region *region) {
  return region ? std::ssize(region->front().getOperations()) : 0;
}

int64_t lanesOf(const Stage &stage) {
  if (stage.kind == Stage::Kind::Lanes || (stage.kind == Stage::Kind::Max && liesAlongSum(stage)))
    return std::min(kWarp, powerOfTwoAbove(stage.summed().size()));
  return 0;
}

int64_t widthAlong(const Stage &stage, const Axis &axis) {
  auto isContiguous = [&](const Operand &result) {
    return motionOf(result, axis) == Motion::Contiguous;
  };
  return countOps(stage.body) <= kMostOpsInVectorBody && llvm::any_of(stage.results, isContiguous)
             ? kVector
             : 1;
}

Scatter::Scatter(const Stage &stage) {
  auto isKey = [&](int64_t loop) {
    return loop == stage.entryLoop || stage.terms.back().runsAlong(loop) ||
           stage.boundsRunAlong(loop);
  };
  keys = stage.axisOf(0, stage.parallelLoops, isKey);
  columns = stage.axisOf(0, stage.parallelLoops, [&](int64_t loop) { return !isKey(loop); });
  width = columns.size() > kWarp ? widthAlong(stage, columns) : 1;
}

Grid::Grid(const Task &task, const Card &card) : tiles(task.stages.size()) {
  const Stage &first = task.stages.front();
  if (first.kind == Stage::Kind::Scatter) {
    blocks = divideCeilSigned(Scatter(first).warps(), threads / kWarp);
  } else if (first.kind == Stage::Kind::Product && task.stages.size() == 1) {
    Product product = *Product::of(first);
    const Tile &tile = tiles.front().emplace(chooseTile(product, card));
    blocks = product.batch.size() * tile.countDown(product) * tile.countAcross(product);
    threads = tile.threads();
    scratchFloats = tile.sharedFloats();
    cycles = tile.cycles;
    resident = tile.resident;
  } else {
    dealRows(task, card);
  }
  resident = std::min(resident, divideCeilSigned(blocks, card.multiprocessors));
}

void Grid::dealRows(const Task &task, const Card &card) {
  bool isLone = task.stages.size() == 1;
  period = rows = isLone ? task.stages.front().points().size() : task.rows;
  std::optional<int64_t> productRows;
  for (const Stage &stage : task.stages)
    if (stage.kind == Stage::Kind::Product) {
      Product product = *Product::of(stage);
      productRows = std::min(productRows.value_or(INT64_MAX), fusedBlockRows(product, card));
      period = product.rows();
    }
  rowsEach = productRows ? *productRows
             : isLone    ? pointsInLoneBlock(task.stages.front(), card)
                         : rowsInFusedBlock(task, card);
  rowsEach = std::min(rowsEach, period);
  blocks = rows / period * divideCeilSigned(period, rowsEach);

  for (auto [stage, tile] : llvm::zip_equal(task.stages, tiles)) {
    if (stage.kind == Stage::Kind::Product)
      tile = chooseFusedTile(*Product::of(stage), *productRows, card);
    int64_t scratch = tile ? tile->sharedFloats() : teamsOf(stage) > 1 ? threads : 0;
    scratchFloats = std::max(scratchFloats, scratch);
    cycles += tile ? tile->cycles : cyclesOf(stage, card);
  }
}

int64_t Grid::widthOf(const Stage &map) const {
  bool startsOnVectors =
      pointsInBlock(map) % kVector == 0 && period * pointsInRow(map) % kVector == 0;
  return startsOnVectors && pointsInBlock(map) > threads ? widthAlong(map, map.points()) : 1;
}

int64_t Grid::teamsOf(const Stage &sum) const {
  if (lanesOf(sum) != 0)
    return 1;
  return std::clamp<int64_t>(threads / powerOfTwoAbove(pointsInBlock(sum)), 1,
                             powerOfTwoAbove(chainsOf(sum)));
}

/// These stages wait for memory: for its latency in each pass of a block, or for its bandwidth.
double Grid::cyclesOf(const Stage &stage, const Card &card) const {
  constexpr int64_t kLoadsInFlight = 8;
  constexpr double kPassCycles = 300;
  int64_t terms = stage.summed().size();
  int64_t sharing = std::max(lanesOf(stage), teamsOf(stage));
  int64_t width = stage.kind == Stage::Kind::Map ? widthOf(stage) : 1;
  int64_t passes = divideCeilSigned(pointsInBlock(stage) * sharing, threads * width) *
                   divideCeilSigned(terms, sharing * kLoadsInFlight);
  double waves = double(blocks * threads) / double(card.multiprocessors * card.threads);
  return std::max(kPassCycles * double(passes) * std::max(1.0, waves),
                  streamCycles(stage.points().size() * terms, card));
}

SmallVector<int64_t> phasesOf(const Task &task) {
  SmallVector<int64_t> phases;
  int64_t phase = 0;
  // Whether each buffer that has been touched since the last barrier was written.
  DenseMap<const Buffer *, bool> touched;
  for (const Stage &stage : task.stages) {
    bool clashes = false;
    stage.forEachOperand([&](const Operand &operand, bool writes) {
      auto earlier = touched.find(operand.view.buffer);
      clashes |= earlier != touched.end() && (writes || earlier->second);
    });
    if (clashes) {
      ++phase;
      touched.clear();
    }
    stage.forEachOperand(
        [&](const Operand &operand, bool writes) { touched[operand.view.buffer] |= writes; });
    phases.push_back(phase);
  }
  return phases;
}

} // namespace voltaic::cuda
