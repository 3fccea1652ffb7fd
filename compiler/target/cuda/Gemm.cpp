// The cycle counts here follow NVIDIA's published rates for one multiprocessor: four schedulers
// that issue an instruction a cycle, 128 bytes a cycle from shared memory, and 65,536 registers.
// The latencies are round figures that no measurement has refined.
#include "compiler/target/cuda/Gemm.h"

#include "compiler/target/cuda/Indexing.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

constexpr int64_t kSchedulers = 4;
constexpr int64_t kRegisters = 65536;
constexpr int64_t kMaxRegistersInThread = 240;
constexpr int64_t kMaxOccupancy = 16;
constexpr int64_t kMaxThreads = 512;
/// A longer step would not fit the instruction cache.
constexpr int64_t kMaxFmasInStep = 1024;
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
constexpr double kCacheBytesInCycle = 24;
constexpr int64_t kMinLines = 4;

Staging stagingOf(const Nest &nest, const Operand &operand, const Axis &lines) {
  Axis terms = nest.summed();
  bool endsOnVector =
      nest.bounds.empty() || (terms.size() / nest.sizes[nest.parallelLoops] % kVector == 0 &&
                              (!nest.part || nest.part->grain % kVector == 0));
  if (accessPatternOf(operand, lines) == AccessPattern::Aligned)
    return Staging::VectorsOfLines;
  if (endsOnVector && accessPatternOf(operand, terms) == AccessPattern::Aligned)
    return Staging::VectorsOfTerms;
  return densityAlong(operand, terms) > densityAlong(operand, lines) ? Staging::ScalarsAlongTerms
                                                                     : Staging::ScalarsAlongLines;
}

/// The floats of a factor that a thread holds on their way to shared memory.
int64_t heldFloats(const Tile &tile, int64_t lines) {
  return kVector * divideCeilSigned(lines * tile.depth / kVector, tile.sliceThreads());
}

int64_t registersOf(const Tile &tile, const Gemm &gemm) {
  constexpr int64_t kBookkeeping = 44;
  constexpr int64_t kEnoughForEpilogue = 80;
  int64_t sums = tile.threadRows * tile.threadColumns;
  // Each load also needs registers for its address, and most of all a load through a window.
  auto held = [&](const Factor &factor, int64_t lines) {
    bool isWindow = !factor.lines.uniformStride(*factor.operand);
    return heldFloats(tile, lines) * (factor.takesVectors() ? 3 : isWindow ? 16 : 6) / 2;
  };
  int64_t inLoop = sums * (gemm.chains() > tile.splitK ? 2 : 1) +
                   2 * (tile.threadRows + tile.threadColumns) + held(gemm.left, tile.rows()) +
                   held(gemm.right, tile.columns()) + kBookkeeping;
  return std::max(inLoop, kEnoughForEpilogue);
}

/// The blocks that a multiprocessor can hold at once, or 0 if the tile is impossible.
int64_t occupancyOf(const Tile &tile, const Gemm &gemm, const GpuTarget &gpu) {
  int64_t registers = registersOf(tile, gemm);
  if (tile.threads() > kMaxThreads || tile.sharedBytes() > kMaxSharedBytes ||
      registers > kMaxRegistersInThread ||
      tile.depth * tile.threadRows * tile.threadColumns > kMaxFmasInStep)
    return 0;
  // Each scheduler has registers of its own, which it hands out eight to a thread at a time.
  int64_t inWarp = 8 * divideCeilSigned(registers, 8) * kWarp;
  int64_t warps = kSchedulers * (kRegisters / kSchedulers / inWarp);
  return std::min({kMaxOccupancy, std::min(gpu.threads, warps * kWarp) / tile.threads(),
                   gpu.blocksThatFit(tile.sharedBytes())});
}

/// The time in which a multiprocessor finishes one tile for each of `blocks` blocks.
double tileCycles(const Tile &tile, const Gemm &gemm, int64_t blocks) {
  auto stagingWork = [&](const Factor &factor, int64_t lines) {
    return heldFloats(tile, lines) * (factor.takesVectors() ? 3 : 7);
  };
  int64_t warps = blocks * tile.threads() / kWarp;
  int64_t loads =
      divideCeilSigned(tile.threadRows, kVector) + divideCeilSigned(tile.threadColumns, kVector);
  int64_t instructions = tile.depth * (tile.threadRows * tile.threadColumns + loads) +
                         stagingWork(gemm.left, tile.rows()) +
                         stagingWork(gemm.right, tile.columns()) + kLoopInstructions;
  int64_t issue = divideCeilSigned(warps, kSchedulers) * instructions + tile.depth * kStallsInTerm;
  int64_t staged = blocks * tile.splitK * tile.depth * (tile.rows() + tile.columns());
  int64_t sharedPasses =
      warps * tile.depth *
          (divideCeilSigned(tile.threadRows, 2) + divideCeilSigned(tile.threadColumns, 2)) +
      staged / kWarp;
  double busy = std::max({double(issue), double(sharedPasses) / kUsableSharedPasses,
                          double(staged * vt::kAccumulatorBytes) / kCacheBytesInCycle});
  // Other blocks fill the gaps that a barrier and the end of a tile leave in one.
  double step = std::max(busy + kBarrierLatency / double(blocks), kLoadLatency);
  int64_t steps = divideCeilSigned(tile.splitK > 1 ? vt::kChainLength : gemm.terms, tile.depth);
  double finish = double(tile.rows() * tile.columns() * vt::kAccumulatorBytes) / kCacheBytesInCycle;
  return 2 * kLoadLatency + double(steps) * step + finish * (1 + double(blocks)) / 2;
}

/// Returns the fastest of the tiles for which `accepts` holds.
Tile search(const Gemm &gemm, const GpuTarget &gpu, function_ref<bool(const Tile &)> accepts,
            bool blockTakesAllColumns) {
  constexpr std::pair<int64_t, int64_t> kThreadTiles[] = {{8, 8}, {8, 4}, {4, 4}, {2, 4},
                                                          {4, 2}, {2, 2}, {1, 2}, {1, 1}};
  std::optional<Tile> best;
  auto consider = [&](Tile tile) {
    int64_t occupancy = accepts(tile) ? occupancyOf(tile, gemm, gpu) : 0;
    if (occupancy == 0 || tile.rows() < 2 * kVector)
      return;
    int64_t across = tile.countAcross(gemm);
    int64_t blocks = gemm.batch.size() * tile.countDown(gemm) * (blockTakesAllColumns ? 1 : across);
    int64_t each = divideCeilSigned(blocks, gpu.multiprocessors);
    int64_t fullRounds = each / occupancy;
    tile.cycles = double(fullRounds) * tileCycles(tile, gemm, occupancy) +
                  (each % occupancy == 0 ? 0 : tileCycles(tile, gemm, each % occupancy));
    tile.cycles *= blockTakesAllColumns ? double(across) : 1;
    tile.occupancy = occupancy;
    if (!best || tile.cycles < best->cycles)
      best = tile;
  };
  for (auto [threadRows, threadColumns] : kThreadTiles)
    for (int64_t down : {1, 2, 4, 8})
      for (int64_t across : {1, 2, 4, 8})
        for (int64_t depth : {8, 16, 32})
          for (int64_t splitK : {int64_t{1}, gemm.chains()})
            consider({threadRows, threadColumns, down, across, depth, splitK});
  return *best;
}

} // namespace

std::optional<Gemm> Gemm::of(const Nest &nest) {
  if (nest.kind != GroupKind::Contract || nest.terms.size() != 2)
    return std::nullopt;
  const Operand *left = &nest.terms.front();
  const Operand *right = &nest.terms.back();
  auto isLineOf = [&](const Operand *own, const Operand *other, int64_t loop) {
    return own->runsAlong(loop) && !other->runsAlong(loop) && !nest.boundsRunAlong(loop);
  };
  auto linesOf = [&](const Operand *own, const Operand *other) {
    return nest.axisOf(0, nest.parallelLoops,
                       [&](int64_t loop) { return isLineOf(own, other, loop); });
  };
  Axis rows = linesOf(left, right);
  Axis columns = linesOf(right, left);
  if (std::min(rows.size(), columns.size()) < kMinLines)
    return std::nullopt;
  if (densityAlong(nest.results.back(), rows) > densityAlong(nest.results.back(), columns) ||
      (nest.results.back().isFlag && rows.loops.back() > columns.loops.back())) {
    std::swap(left, right);
    std::swap(rows, columns);
  }
  Axis batch = nest.axisOf(0, nest.parallelLoops, [&](int64_t loop) {
    return !isLineOf(left, right, loop) && !isLineOf(right, left, loop);
  });
  return Gemm{batch,
              {left, rows, stagingOf(nest, *left, rows)},
              {right, columns, stagingOf(nest, *right, columns)},
              nest.isSplitK ? vt::kChainLength : nest.maxTerms()};
}

Tile chooseTile(const Gemm &gemm, const GpuTarget &gpu) {
  auto accepts = [](const Tile &tile) { return tile.sliceThreads() <= kBlockThreads; };
  return search(gemm, gpu, accepts, /*blockTakesAllColumns=*/false);
}

int64_t fusedBlockRows(const Gemm &gemm, const GpuTarget &gpu) {
  constexpr int64_t kFew = 16;
  constexpr int64_t kMany = 32;
  bool fillsGpu = gemm.batch.size() * gemm.rows() >= 2 * kMany * gpu.multiprocessors;
  bool fits =
      kMany * std::max(gemm.columns(), gemm.terms) * vt::kAccumulatorBytes <= kMaxSharedBytes / 4;
  return fillsGpu && fits && gemm.rows() >= kMany ? kMany : kFew;
}

Tile chooseFusedTile(const Gemm &gemm, int64_t rows, const GpuTarget &gpu) {
  auto accepts = [&](const Tile &tile) {
    return tile.rows() == rows && tile.splitK == 1 && tile.threads() == kBlockThreads &&
           tile.sharedBytes() <= kMaxSharedBytes / 3;
  };
  return search(gemm, gpu, accepts, /*blockTakesAllColumns=*/true);
}

int64_t rereadBytesOf(const Gemm &gemm, const Tile &tile, const GpuTarget &gpu) {
  auto bytesOf = [&](const Factor &factor) {
    return std::min(factor.lines.size() * gemm.terms * vt::kAccumulatorBytes,
                    factor.operand->view.bytes());
  };
  // The blocks of a wave go through the terms together, and a wave spans the columns first.
  int64_t wave = tile.occupancy * gpu.multiprocessors;
  int64_t wavesAcross = divideCeilSigned(tile.countAcross(gemm), wave);
  int64_t wavesDown =
      divideCeilSigned(tile.countDown(gemm), std::max<int64_t>(wave / tile.countAcross(gemm), 1));
  int64_t left = bytesOf(gemm.left);
  int64_t right = bytesOf(gemm.right);
  double again =
      double((wavesDown - 1) * right) * missRate(right + left / wavesDown, gpu) +
      double((wavesAcross - 1) * left) * missRate(right / wavesAcross + left / wavesDown, gpu);
  return gemm.batch.size() * std::llround(again);
}

// Other kernels' tensors take their share of the cache, so misses begin at half its size.
double missRate(int64_t bytes, const GpuTarget &gpu) {
  return std::clamp(2 * double(bytes) / double(gpu.cacheBytes) - 1, 0.0, 1.0);
}

double streamCycles(int64_t bytes, const GpuTarget &gpu) {
  return double(bytes) / kCacheBytesInCycle / double(gpu.multiprocessors);
}

double kernelBoundaryCycles(int64_t bytes, const GpuTarget &gpu) {
  return kLaunchCycles + streamCycles(bytes, gpu);
}

} // namespace voltaic::cuda
