// The cycle counts here follow NVIDIA's published rates for one multiprocessor: four schedulers
// that issue an instruction a cycle, 128 bytes a cycle from shared memory, and 65,536 registers.
// The latencies are round figures that no measurement has refined.
#include "compiler/target/cuda/Product.h"

#include "compiler/target/cuda/Indexing.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

constexpr int64_t kSchedulers = 4;
constexpr int64_t kRegisters = 65536;
constexpr int64_t kMostRegistersInThread = 240;
constexpr int64_t kMostBlocksResident = 16;
constexpr int64_t kMostThreads = 512;
/// A longer step would not fit the instruction cache.
constexpr int64_t kMostFmasInStep = 1024;
/// The cycles for each term in which a warp waits, and only another could use its scheduler.
constexpr int64_t kStallsInTerm = 8;
/// The instructions of a step that neither multiply nor move a factor.
constexpr int64_t kLoopInstructions = 24;
/// The share of shared memory's bandwidth that can be had before the warps queue for it.
constexpr double kUsableSharedPasses = 0.7;
constexpr double kLoadLatency = 500;
constexpr double kBarrierLatency = 80;
constexpr double kLaunchCycles = 4000;
/// What one multiprocessor can draw from the level-2 cache in a cycle, while all others do.
constexpr double kCacheFloatsInCycle = 6;
constexpr int64_t kFewestLines = 4;

Staging stagingOf(const Stage &stage, const Operand &operand, const Axis &lines) {
  Axis terms = stage.summed();
  bool endsOnVector =
      stage.bounds.empty() || (terms.size() / stage.sizes[stage.parallelLoops] % kVector == 0 &&
                               (!stage.part || stage.part->grain % kVector == 0));
  if (motionOf(operand, lines) == Motion::Contiguous)
    return Staging::VectorsOfLines;
  if (endsOnVector && motionOf(operand, terms) == Motion::Contiguous)
    return Staging::VectorsOfTerms;
  return densityAlong(operand, terms) > densityAlong(operand, lines) ? Staging::ScalarsAlongTerms
                                                                     : Staging::ScalarsAlongLines;
}

/// The floats of a factor that a thread holds on their way to shared memory.
int64_t heldFloats(const Tile &tile, int64_t lines) {
  return kVector * divideCeilSigned(lines * tile.depth / kVector, tile.teamThreads());
}

int64_t registersOf(const Tile &tile, const Product &product) {
  constexpr int64_t kBookkeeping = 44;
  constexpr int64_t kEnoughForBody = 80;
  int64_t sums = tile.threadRows * tile.threadColumns;
  // Each load has an address too. That of a window's element is kept in several parts.
  auto held = [&](const Factor &factor, int64_t lines) {
    bool isWindow = !factor.lines.uniformStep(*factor.operand);
    return heldFloats(tile, lines) * (factor.takesVectors() ? 3 : isWindow ? 16 : 6) / 2;
  };
  int64_t inLoop = sums * (product.chains() > tile.teams ? 2 : 1) +
                   2 * (tile.threadRows + tile.threadColumns) + held(product.left, tile.rows()) +
                   held(product.right, tile.columns()) + kBookkeeping;
  return std::max(inLoop, kEnoughForBody);
}

/// The blocks that a multiprocessor can hold at once; 0 if the tile is impossible.
int64_t residentBlocks(const Tile &tile, const Product &product, const Card &card) {
  int64_t registers = registersOf(tile, product);
  if (tile.threads() > kMostThreads || tile.sharedFloats() > kMostSharedFloats ||
      registers > kMostRegistersInThread ||
      tile.depth * tile.threadRows * tile.threadColumns > kMostFmasInStep)
    return 0;
  // Each scheduler has registers of its own, which it hands out eight to a thread at a time.
  int64_t inWarp = 8 * divideCeilSigned(registers, 8) * kWarp;
  int64_t warps = kSchedulers * (kRegisters / kSchedulers / inWarp);
  return std::min({kMostBlocksResident, std::min(card.threads, warps * kWarp) / tile.threads(),
                   card.blocksThatFit(tile.sharedFloats())});
}

/// The time in which a multiprocessor finishes one tile for each of `blocks` blocks.
double tileCycles(const Tile &tile, const Product &product, int64_t blocks) {
  auto stagingWork = [&](const Factor &factor, int64_t lines) {
    return heldFloats(tile, lines) * (factor.takesVectors() ? 3 : 7);
  };
  int64_t warps = blocks * tile.threads() / kWarp;
  int64_t loads =
      divideCeilSigned(tile.threadRows, kVector) + divideCeilSigned(tile.threadColumns, kVector);
  int64_t instructions = tile.depth * (tile.threadRows * tile.threadColumns + loads) +
                         stagingWork(product.left, tile.rows()) +
                         stagingWork(product.right, tile.columns()) + kLoopInstructions;
  int64_t issue = divideCeilSigned(warps, kSchedulers) * instructions + tile.depth * kStallsInTerm;
  int64_t staged = blocks * tile.teams * tile.depth * (tile.rows() + tile.columns());
  int64_t sharedPasses =
      warps * tile.depth *
          (divideCeilSigned(tile.threadRows, 2) + divideCeilSigned(tile.threadColumns, 2)) +
      staged / kWarp;
  double busy = std::max({double(issue), double(sharedPasses) / kUsableSharedPasses,
                          double(staged) / kCacheFloatsInCycle});
  // Other blocks fill the gaps that a barrier and the end of a tile leave in one.
  double step = std::max(busy + kBarrierLatency / double(blocks), kLoadLatency);
  int64_t steps = divideCeilSigned(tile.teams > 1 ? vt::kChainLength : product.terms, tile.depth);
  double finish = double(tile.rows() * tile.columns()) / kCacheFloatsInCycle;
  return 2 * kLoadLatency + double(steps) * step + finish * (1 + double(blocks)) / 2;
}

/// The quickest of the tiles that `accepts`.
Tile search(const Product &product, const Card &card, function_ref<bool(const Tile &)> accepts,
            bool blockTakesAllColumns) {
  constexpr std::pair<int64_t, int64_t> kThreadTiles[] = {{8, 8}, {8, 4}, {4, 4}, {2, 4},
                                                          {4, 2}, {2, 2}, {1, 2}, {1, 1}};
  std::optional<Tile> best;
  auto consider = [&](Tile tile) {
    int64_t resident = accepts(tile) ? residentBlocks(tile, product, card) : 0;
    if (resident == 0 || tile.rows() < 2 * kVector)
      return;
    int64_t across = tile.countAcross(product);
    int64_t blocks =
        product.batch.size() * tile.countDown(product) * (blockTakesAllColumns ? 1 : across);
    int64_t each = divideCeilSigned(blocks, card.multiprocessors);
    int64_t fullRounds = each / resident;
    tile.cycles = double(fullRounds) * tileCycles(tile, product, resident) +
                  (each % resident == 0 ? 0 : tileCycles(tile, product, each % resident));
    tile.cycles *= blockTakesAllColumns ? double(across) : 1;
    tile.resident = resident;
    if (!best || tile.cycles < best->cycles)
      best = tile;
  };
  for (auto [threadRows, threadColumns] : kThreadTiles)
    for (int64_t down : {1, 2, 4, 8})
      for (int64_t across : {1, 2, 4, 8})
        for (int64_t depth : {8, 16, 32})
          for (int64_t teams : {int64_t{1}, product.chains()})
            consider({threadRows, threadColumns, down, across, depth, teams});
  return *best;
}

} // namespace

std::optional<Product> Product::of(const Stage &stage) {
  if ((stage.kind != Stage::Kind::Chains && stage.kind != Stage::Kind::Product) ||
      stage.terms.size() != 2 || stage.term->front().getTerminator()->getNumOperands() != 2)
    return std::nullopt;
  const Operand *left = &stage.terms.front();
  const Operand *right = &stage.terms.back();
  auto isLineOf = [&](const Operand *own, const Operand *other, int64_t loop) {
    return own->runsAlong(loop) && !other->runsAlong(loop) && !stage.boundsRunAlong(loop);
  };
  auto linesOf = [&](const Operand *own, const Operand *other) {
    return stage.axisOf(0, stage.parallelLoops,
                        [&](int64_t loop) { return isLineOf(own, other, loop); });
  };
  Axis rows = linesOf(left, right);
  Axis columns = linesOf(right, left);
  if (std::min(rows.size(), columns.size()) < kFewestLines)
    return std::nullopt;
  if (densityAlong(stage.results.back(), rows) > densityAlong(stage.results.back(), columns) ||
      (stage.results.back().isFlag && rows.loops.back() > columns.loops.back())) {
    std::swap(left, right);
    std::swap(rows, columns);
  }
  Axis batch = stage.axisOf(0, stage.parallelLoops, [&](int64_t loop) {
    return !isLineOf(left, right, loop) && !isLineOf(right, left, loop);
  });
  return Product{batch,
                 {left, rows, stagingOf(stage, *left, rows)},
                 {right, columns, stagingOf(stage, *right, columns)},
                 stage.storesChains ? vt::kChainLength : stage.mostTerms()};
}

Tile chooseTile(const Product &product, const Card &card) {
  auto accepts = [](const Tile &tile) { return tile.teamThreads() <= kBlockThreads; };
  return search(product, card, accepts, /*blockTakesAllColumns=*/false);
}

int64_t fusedBlockRows(const Product &product, const Card &card) {
  constexpr int64_t kFew = 16;
  constexpr int64_t kMany = 32;
  bool fillsCard = product.batch.size() * product.rows() >= 2 * kMany * card.multiprocessors;
  bool fits = kMany * std::max(product.columns(), product.terms) <= kMostSharedFloats / 4;
  return fillsCard && fits && product.rows() >= kMany ? kMany : kFew;
}

Tile chooseFusedTile(const Product &product, int64_t rows, const Card &card) {
  auto accepts = [&](const Tile &tile) {
    return tile.rows() == rows && tile.teams == 1 && tile.threads() == kBlockThreads &&
           tile.sharedFloats() <= kMostSharedFloats / 3;
  };
  return search(product, card, accepts, /*blockTakesAllColumns=*/true);
}

double streamCycles(int64_t elements, const Card &card) {
  return double(elements) / kCacheFloatsInCycle / double(card.multiprocessors);
}

double handOverCycles(int64_t elements, const Card &card) {
  return kLaunchCycles + streamCycles(elements, card);
}

} // namespace voltaic::cuda
