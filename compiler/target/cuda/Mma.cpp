// The rates here are NVIDIA's published ones, and the latencies are round figures.
#include "compiler/target/cuda/Mma.h"

#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Indexing.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// A result takes a register for its sum and one for its total, so a warp has at most 64 by 32.
constexpr MmaTile kMmaTiles[] = {
    {64, 32, 2, 4, 1}, {64, 32, 2, 2, 2}, {32, 32, 2, 2, 4}, {16, 16, 2, 2, 4}};

/// The most that a block can have on a GeForce card.
constexpr int64_t kMaxMmaSharedBytes = int64_t{99} * 1024;

/// Gives `tile` the longest pipeline with which all its blocks still fit. Deep steps come first,
/// since they need fewer barriers.
MmaTile withPipeline(MmaTile tile, const GpuTarget &gpu) {
  constexpr std::pair<int64_t, int64_t> kPipelines[] = {
      {128, 4}, {128, 3}, {64, 4}, {64, 3}, {64, 2}};
  for (auto pipeline : kPipelines) {
    std::tie(tile.depth, tile.stages) = pipeline;
    if (tile.sharedBytes() <= kMaxMmaSharedBytes &&
        gpu.blocksThatFit(tile.sharedBytes()) >= tile.occupancy)
      break;
  }
  return tile;
}

/// The time in which a multiprocessor finishes one tile for each of `blocks` blocks.
double roundCycles(const MmaTile &tile, const Int8Gemm &gemm, int64_t blocks,
                   const GpuTarget &gpu) {
  constexpr double kSharedBytesInCycle = 128;
  constexpr double kInstructionsToEndChain = 4;
  constexpr double kExposedShare = 0.25;
  constexpr double kCopyLatency = 600;
  constexpr double kStartAndEnd = 2000;
  const auto results = double(tile.rows() * tile.columns());
  const auto lines = double(tile.rows() + tile.columns());
  const auto fragments =
      double(tile.warpsDown * tile.warpsAcross * (tile.warpRows + tile.warpColumns));
  const double computing =
      std::max(results / gpu.int8ProductsInCycle, (lines + fragments) / kSharedBytesInCycle);
  const double fetching = lines / kCacheBytesInCycle;
  const double term = std::max(computing, fetching) + kExposedShare * std::min(computing, fetching);
  const double loop = double(llvm::alignTo(gemm.terms, tile.depth)) * term;
  const double rest = results * (double(divideCeilSigned(gemm.terms, vt::kChainLength)) *
                                     kInstructionsToEndChain / kLanesInCycle +
                                 std::max(gemm.epilogueBytes / kCacheBytesInCycle,
                                          double(gemm.epilogueOps) / kLanesInCycle));
  const double waiting = kCopyLatency * double(gemm.terms) / double(tile.depth * (tile.stages - 1));
  // While one block is busy with the rest, another can have the tensor cores.
  return kStartAndEnd +
         std::max(std::max(loop, waiting) + rest, double(blocks) * std::max(loop, rest) +
                                                      std::min(loop, rest) * double(blocks) / 2);
}

/// The bytes of the factors that leave the cache between two blocks that need them.
int64_t rereadBytesOf(const Int8Gemm &gemm, const MmaPlan &plan, int64_t band,
                      const GpuTarget &gpu) {
  // The blocks of a wave go through the terms together.
  const int64_t rowsInWave = std::max<int64_t>(plan.tile.occupancy * gpu.multiprocessors / band, 1);
  const int64_t left = gemm.rows() * gemm.terms;
  const int64_t right = gemm.columns() * gemm.terms;
  const int64_t waves = divideCeilSigned(plan.down, rowsInWave);
  const int64_t bands = divideCeilSigned(plan.across, band);
  const int64_t inBand =
      left + right / bands +
      std::llround(double(gemm.rows() * gemm.columns()) * gemm.epilogueBytes) / bands;
  const int64_t inWave = right / bands + (inBand - right / bands) / waves;
  return gemm.batch.size() * std::llround(double((bands - 1) * left) * missRate(inBand, gpu) +
                                          double((waves - 1) * right) * missRate(inWave, gpu));
}

} // namespace

Int8Gemm::Int8Gemm(const Nest &nest)
    : terms(nest.isSplitK ? vt::kChainLength : nest.maxTerms()),
      epilogueOps(countOps(nest.epilogue)) {
  Operation *factors = nest.prologue->front().getTerminator();
  auto operandOf = [&](unsigned factor) {
    return &nest.terms[cast<BlockArgument>(factors->getOperand(factor)).getArgNumber()];
  };
  auto isLineOf = [&](unsigned factor, int64_t loop) {
    return operandOf(factor)->runsAlong(loop) && !operandOf(1 - factor)->runsAlong(loop) &&
           !nest.boundsRunAlong(loop);
  };
  auto factorOf = [&](unsigned factor) {
    return Factor{operandOf(factor), nest.axisOf(0, nest.parallelLoops, [&](int64_t loop) {
                    return isLineOf(factor, loop);
                  })};
  };
  left = factorOf(0);
  right = factorOf(1);
  batch = nest.axisOf(0, nest.parallelLoops,
                      [&](int64_t loop) { return !isLineOf(0, loop) && !isLineOf(1, loop); });
  const Operand &result = *std::ranges::min_element(nest.results, {}, &Operand::isFlag);
  if (densityAlong(result, left.lines) > densityAlong(result, right.lines))
    std::swap(left, right);
  nest.forEachOperand([&](const Operand &operand, bool) {
    if (!operand.blocks)
      epilogueBytes += double(nest.touchedBytes(operand)) / double(nest.points().size());
  });
}

int64_t MmaTile::sharedBytes() const {
  const int64_t scaleStages = divideCeilSigned(stages * depth, vt::kChainLength) + 1;
  return std::max((rows() + columns()) * (stages * depth + scaleStages * vt::kAccumulatorBytes),
                  rows() * (columns() + 8) * vt::kAccumulatorBytes);
}

MmaPlan::MmaPlan(const Int8Gemm &gemm, const GpuTarget &gpu) {
  for (MmaTile own : kMmaTiles) {
    const int64_t each =
        divideCeilSigned(gemm.batch.size() * divideCeilSigned(gemm.rows(), own.rows()) *
                             divideCeilSigned(gemm.columns(), own.columns()),
                         gpu.multiprocessors);
    own.occupancy = std::min(own.occupancy, each);
    own = withPipeline(own, gpu);
    const int64_t fullRounds = each / own.occupancy;
    const int64_t rest = each % own.occupancy;
    const double time = double(fullRounds) * roundCycles(own, gemm, own.occupancy, gpu) +
                        (rest == 0 ? 0 : roundCycles(own, gemm, rest, gpu));
    if (time < cycles)
      std::tie(cycles, tile) = std::pair(time, own);
  }
  down = divideCeilSigned(gemm.rows(), tile.rows());
  across = divideCeilSigned(gemm.columns(), tile.columns());

  // Of bands that are equally good, the widest writes its results most nearly in order.
  rereadBytes = INT64_MAX;
  for (int64_t bands = 1; bands <= across; bands += divideCeilSigned(bands, 4)) {
    const int64_t width = divideCeilSigned(across, bands);
    if (int64_t bytes = rereadBytesOf(gemm, *this, width, gpu); bytes < rereadBytes)
      std::tie(rereadBytes, band) = std::pair(bytes, width);
  }
}

void planMma(const Nest &nest, const GpuTarget &gpu, Grid &grid) {
  const Int8Gemm gemm(nest);
  const MmaPlan &plan = grid.mma.emplace(gemm, gpu);
  grid.blocks = gemm.batch.size() * plan.down * plan.across;
  grid.threads = plan.tile.threads();
  grid.occupancy = plan.tile.occupancy;
  grid.scratchBytes = plan.tile.sharedBytes();
  grid.cycles = plan.cycles;
  grid.rereadBytes = plan.rereadBytes;
}

} // namespace voltaic::cuda
