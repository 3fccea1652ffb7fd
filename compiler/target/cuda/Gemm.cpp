// The cycle counts here follow NVIDIA's published rates for one multiprocessor: four schedulers
// that issue an instruction a cycle, 128 bytes a cycle from shared memory, and 65,536 registers.
// The latencies are round figures that no measurement has refined.
#include "compiler/target/cuda/Gemm.h"

#include "compiler/target/cuda/Indexing.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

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
constexpr int64_t kMinLines = 4;

Staging stagingOf(const Nest &nest, const Factor &factor) {
  Axis terms = nest.summed();
  bool endsOnVector =
      !nest.openChain &&
      (nest.bounds.empty() || (terms.size() / nest.sizes[nest.parallelLoops] % kVector == 0 &&
                               (!nest.part || nest.part->grain % kVector == 0)));
  auto hasVectors = [&](const Axis &axis) {
    return llvm::all_of(factor.pieces, [&](const Operand *piece) {
      return accessPatternOf(*piece, axis) == AccessPattern::Aligned;
    });
  };
  if (hasVectors(factor.lines))
    return Staging::VectorsOfLines;
  if (endsOnVector && hasVectors(terms))
    return Staging::VectorsOfTerms;
  const Operand &operand = *factor.pieces.front();
  return densityAlong(operand, terms) > densityAlong(operand, factor.lines)
             ? Staging::ScalarsAlongTerms
             : Staging::ScalarsAlongLines;
}

/// Adds the terms of which `value` is the sum, and returns false if it is anything else. Only
/// `inlineProducers` gives a contraction a prologue that adds.
bool findPieces(const Nest &nest, Value value, Factor &factor) {
  if (auto sum = value.getDefiningOp<arith::AddFOp>())
    return findPieces(nest, sum.getLhs(), factor) && findPieces(nest, sum.getRhs(), factor);
  auto term = dyn_cast<BlockArgument>(value);
  if (term)
    factor.pieces.push_back(&nest.terms[term.getArgNumber()]);
  return term != nullptr;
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
    bool isWindow = !factor.lines.uniformStride(*factor.pieces.front());
    int64_t floats = heldFloats(tile, lines);
    // With the `ptxas` of CUDA 13.0, more than eight such loads take a little more each.
    int64_t forWindow = floats >= 16 ? 18 : floats > 8 ? 16 : 14;
    int64_t forAddresses = factor.takesVectors() ? 1 : isWindow ? forWindow : 4;
    return floats * (2 + forAddresses * std::ssize(factor.pieces)) / 2;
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
    return heldFloats(tile, lines) * (factor.takesVectors() ? 3 : 7) * std::ssize(factor.pieces);
  };
  int64_t warps = blocks * tile.threads() / kWarp;
  int64_t loads =
      divideCeilSigned(tile.threadRows, kVector) + divideCeilSigned(tile.threadColumns, kVector);
  int64_t instructions = tile.depth * (tile.threadRows * tile.threadColumns + loads) +
                         stagingWork(gemm.left, tile.rows()) +
                         stagingWork(gemm.right, tile.columns()) + kLoopInstructions;
  int64_t issue = divideCeilSigned(warps, kSchedulers) * instructions + tile.depth * kStallsInTerm;
  int64_t staged = blocks * tile.splitK * tile.depth * (tile.rows() + tile.columns());
  auto fetchedLines = [](const Factor &factor, int64_t lines) {
    return factor.pieces.front()->view.buffer->isShared ? 0 : lines;
  };
  int64_t fetched =
      blocks * tile.splitK * tile.depth *
      (fetchedLines(gemm.left, tile.rows()) + fetchedLines(gemm.right, tile.columns()));
  int64_t sharedPasses =
      warps * tile.depth *
          (divideCeilSigned(tile.threadRows, 2) + divideCeilSigned(tile.threadColumns, 2)) +
      staged / kWarp;
  double busy = std::max({double(issue), double(sharedPasses) / kUsableSharedPasses,
                          double(fetched * vt::kAccumulatorBytes) / kCacheBytesInCycle});
  // Other blocks fill the gaps that a barrier and the end of a tile leave in one.
  double step = std::max(busy + kBarrierLatency / double(blocks), kLoadLatency);
  int64_t steps = divideCeilSigned(tile.splitK > 1 ? vt::kChainLength : gemm.terms, tile.depth);
  double finish = double(tile.rows() * tile.columns() * vt::kAccumulatorBytes) / kCacheBytesInCycle;
  return 2 * kLoadLatency + double(steps) * step + finish * (1 + double(blocks)) / 2;
}

/// Returns the fastest of the possible tiles that `accepts`, given the time of each.
std::optional<Tile> search(const Gemm &gemm, const GpuTarget &gpu,
                           function_ref<bool(const Tile &)> accepts,
                           function_ref<std::optional<double>(const Tile &)> cyclesOf) {
  constexpr std::pair<int64_t, int64_t> kThreadTiles[] = {{8, 8}, {8, 4}, {4, 4}, {2, 4},
                                                          {4, 2}, {2, 2}, {1, 2}, {1, 1}};
  std::optional<Tile> best;
  auto consider = [&](Tile tile) {
    tile.occupancy = tile.rows() >= 2 * kVector && accepts(tile) ? occupancyOf(tile, gemm, gpu) : 0;
    std::optional<double> cycles = tile.occupancy > 0 ? cyclesOf(tile) : std::nullopt;
    if (cycles && (!best || *cycles < best->cycles)) {
      best = tile;
      best->cycles = *cycles;
    }
  };
  const int64_t chains = gemm.chains();
  for (auto [threadRows, threadColumns] : kThreadTiles)
    for (int64_t down : {1, 2, 4, 8})
      for (int64_t across : {1, 2, 4, 8})
        for (int64_t depth : {8, 16, 32}) {
          consider({threadRows, threadColumns, down, across, depth, 1});
          if (chains > 1 && !gemm.hasOpenChain)
            consider({threadRows, threadColumns, down, across, depth, chains});
        }
  return best;
}

} // namespace

std::optional<Gemm> Gemm::of(const Nest &nest) {
  if (nest.kind != GroupKind::Contract || nest.multipliesInt8())
    return std::nullopt;
  Factor left{};
  Factor right{};
  Operation *factors = nest.prologue->front().getTerminator();
  if (!findPieces(nest, factors->getOperand(0), left) ||
      !findPieces(nest, factors->getOperand(1), right))
    return std::nullopt;
  auto isLineOf = [&](const Factor &own, const Factor &other, int64_t loop) {
    return own.runsAlong(loop) && !other.runsAlong(loop) && !nest.boundsRunAlong(loop);
  };
  auto linesOf = [&](const Factor &own, const Factor &other) {
    return nest.axisOf(0, nest.parallelLoops,
                       [&](int64_t loop) { return isLineOf(own, other, loop); });
  };
  left.lines = linesOf(left, right);
  right.lines = linesOf(right, left);
  if (std::min(left.lines.size(), right.lines.size()) < kMinLines)
    return std::nullopt;
  const Operand &result = nest.results.back();
  if (densityAlong(result, left.lines) > densityAlong(result, right.lines) ||
      (result.isFlag && left.lines.loops.back() > right.lines.loops.back()))
    std::swap(left, right);
  left.staging = stagingOf(nest, left);
  right.staging = stagingOf(nest, right);
  Axis batch = nest.axisOf(0, nest.parallelLoops, [&](int64_t loop) {
    return !isLineOf(left, right, loop) && !isLineOf(right, left, loop);
  });
  return Gemm{batch, left, right, nest.isSplitK ? vt::kChainLength : nest.maxTerms(),
              nest.openChain.has_value()};
}

Tile chooseTile(const Gemm &gemm, const GpuTarget &gpu) {
  auto accepts = [](const Tile &tile) { return tile.sliceThreads() <= kBlockThreads; };
  return *search(gemm, gpu, accepts, [&](const Tile &tile) {
    int64_t each = divideCeilSigned(tile.count(gemm), gpu.multiprocessors);
    int64_t fullRounds = each / tile.occupancy;
    int64_t rest = each % tile.occupancy;
    return double(fullRounds) * tileCycles(tile, gemm, tile.occupancy) +
           (rest == 0 ? 0 : tileCycles(tile, gemm, rest));
  });
}

std::optional<Tile> chooseFusedTile(const Gemm &gemm, int64_t otherGemms, int64_t blocks,
                                    int64_t sharedBytes, const GpuTarget &gpu) {
  // The kernel's other nests keep some addresses in registers throughout.
  constexpr int64_t kRegistersOfOthers = 16;
  // Products with like tiles stage their factors at the same addresses. If those are many, the
  // `ptxas` of CUDA 13.0 holds them from one product to the next.
  constexpr int64_t kFewFloats = 8;
  auto accepts = [&](const Tile &tile) {
    int64_t staged = heldFloats(tile, tile.rows()) + heldFloats(tile, tile.columns());
    int64_t shared = otherGemms * std::max<int64_t>(staged - kFewFloats, 0);
    return tile.splitK == 1 && tile.threads() == kBlockThreads &&
           tile.sharedBytes() <= sharedBytes &&
           registersOf(tile, gemm) + kRegistersOfOthers + shared <=
               std::min(kMaxRegistersInThread, kRegisters / kBlockThreads / blocks);
  };
  return search(gemm, gpu, accepts, [&](const Tile &tile) {
    return double(tile.count(gemm)) * tileCycles(tile, gemm, blocks);
  });
}

int64_t rereadBytesOf(const Gemm &gemm, const Tile &tile, bool runsDownFirst,
                      const GpuTarget &gpu) {
  auto bytesOf = [&](const Factor &factor) {
    return std::min(factor.lines.size() * gemm.terms * vt::kAccumulatorBytes,
                    std::ssize(factor.pieces) * factor.pieces.front()->view.bytes());
  };
  // The blocks of a wave go through the terms together. The inner factor is the one along whose
  // lines they advance first.
  int64_t wave = tile.occupancy * gpu.multiprocessors;
  int64_t innerTiles = runsDownFirst ? tile.countDown(gemm) : tile.countAcross(gemm);
  int64_t outerTiles = runsDownFirst ? tile.countAcross(gemm) : tile.countDown(gemm);
  int64_t innerWaves = divideCeilSigned(innerTiles, wave);
  int64_t outerWaves = divideCeilSigned(outerTiles, std::max<int64_t>(wave / innerTiles, 1));
  int64_t inner = bytesOf(runsDownFirst ? gemm.left : gemm.right);
  int64_t outer = bytesOf(runsDownFirst ? gemm.right : gemm.left);
  double again =
      double((outerWaves - 1) * inner) * missRate(inner + outer / outerWaves, gpu) +
      double((innerWaves - 1) * outer) * missRate(inner / innerWaves + outer / outerWaves, gpu);
  return gemm.batch.size() * std::llround(again);
}

} // namespace voltaic::cuda
