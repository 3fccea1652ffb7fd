#include "compiler/target/cuda/Grid.h"

#include "compiler/target/cuda/Indexing.h"
#include "compiler/target/cuda/Tables.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// A longer epilogue is bound by arithmetic, and four copies of it would only slow the compiler.
constexpr int64_t kMaxOpsInVectorEpilogue = 160;
/// A sector of 32 bytes is the least that memory delivers.
constexpr int64_t kSumsInSector = 32 / vt::kAccumulatorBytes;

int64_t powerOfTwoAbove(int64_t count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(count)); }

int64_t chainsOf(const Nest &nest) {
  return nest.isOneChain() ? 1 : divideCeilSigned(nest.summed().size(), vt::kChainLength);
}

/// Whether a warp reads the largest term better along the sum than across the points.
bool liesAlongSum(const Nest &nest) {
  if (nest.terms.empty())
    return true;
  const Operand &largest = *llvm::max_element(nest.terms, [](const Operand &a, const Operand &b) {
    return a.view.elements < b.view.elements;
  });
  return densityAlong(largest, nest.summed()) > densityAlong(largest, nest.points());
}

int64_t pointsInLoneBlock(const Nest &nest, const GpuTarget &gpu) {
  int64_t points = nest.points().size();
  bool fillsGpu = points >= gpu.multiprocessors * gpu.threads / 2;
  if (nest.kind == GroupKind::Map)
    return kBlockThreads * (fillsGpu ? widthAlong(nest, nest.points()) : 1);
  if (int64_t lanes = lanesOf(nest))
    return kBlockThreads / lanes;
  if (fillsGpu)
    return kBlockThreads;
  return std::max(kBlockThreads / powerOfTwoAbove(chainsOf(nest)),
                  liesAlongSum(nest) ? 1 : kSumsInSector);
}

/// A block gets enough rows to keep its threads busy, and more only if there are blocks to spare.
int64_t rowsInFusedBlock(const Task &task, const GpuTarget &gpu) {
  constexpr int64_t kMaxWork = 16 * kBlockThreads;
  int64_t work = 1;
  for (const Nest &nest : task.nests)
    work = std::max(work, nest.points().size() / task.rows * nest.summed().size());
  int64_t spare = std::min(kMaxWork / work, task.rows / (4 * gpu.multiprocessors));
  return static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::max({int64_t{1}, kBlockThreads / work, spare})));
}

} // namespace

int64_t countOps(Region *region) {
  return region ? std::ssize(region->front().getOperations()) : 0;
}

int64_t lanesOf(const Nest &nest) {
  if (nest.kind == GroupKind::SumLanes || (nest.kind == GroupKind::Max && liesAlongSum(nest)))
    return std::min(kWarp, powerOfTwoAbove(nest.summed().size()));
  return 0;
}

int64_t widthAlong(const Nest &nest, const Axis &axis) {
  auto isContiguous = [&](const Operand &result) {
    return accessPatternOf(result, axis) == AccessPattern::Aligned;
  };
  return countOps(nest.epilogue) <= kMaxOpsInVectorEpilogue &&
                 llvm::any_of(nest.results, isContiguous)
             ? kVector
             : 1;
}

Scatter::Scatter(const Nest &nest) {
  auto isKey = [&](int64_t loop) {
    return loop == nest.entryLoop || nest.terms.back().runsAlong(loop) || nest.boundsRunAlong(loop);
  };
  keys = nest.axisOf(0, nest.parallelLoops, isKey);
  columns = nest.axisOf(0, nest.parallelLoops, [&](int64_t loop) { return !isKey(loop); });
  width = columns.size() > kWarp ? widthAlong(nest, columns) : 1;
}

Grid::Grid(const Task &task, const GpuTarget &gpu) : tiles(task.nests.size()) {
  const Nest &first = task.nests.front();
  if (first.kind == GroupKind::Scatter) {
    blocks = divideCeilSigned(Scatter(first).warps(), threads / kWarp);
  } else if (isTableKernel(first)) {
    planTableKernel(first, gpu, *this);
  } else if (first.isGemm && task.nests.size() == 1) {
    Gemm gemm = *Gemm::of(first);
    const Tile &tile = tiles.front().emplace(chooseTile(gemm, gpu));
    blocks = gemm.batch.size() * tile.countDown(gemm) * tile.countAcross(gemm);
    threads = tile.threads();
    scratchBytes = tile.sharedBytes();
    cycles = tile.cycles;
    rereadBytes = rereadBytesOf(gemm, tile, gpu);
    occupancy = tile.occupancy;
  } else {
    distributeRows(task, gpu);
  }
  occupancy = std::min(occupancy, divideCeilSigned(blocks, gpu.multiprocessors));
}

void Grid::distributeRows(const Task &task, const GpuTarget &gpu) {
  bool isLone = task.nests.size() == 1;
  period = rows = isLone ? task.nests.front().points().size() : task.rows;
  std::optional<int64_t> gemmRows;
  for (const Nest &nest : task.nests)
    if (nest.isGemm) {
      Gemm gemm = *Gemm::of(nest);
      gemmRows = std::min(gemmRows.value_or(INT64_MAX), fusedBlockRows(gemm, gpu));
      period = gemm.rows();
    }
  rowsEach = gemmRows ? *gemmRows
             : isLone ? pointsInLoneBlock(task.nests.front(), gpu)
                      : rowsInFusedBlock(task, gpu);
  rowsEach = std::min(rowsEach, period);
  blocks = rows / period * divideCeilSigned(period, rowsEach);

  for (auto [nest, tile] : llvm::zip_equal(task.nests, tiles)) {
    if (nest.isGemm)
      tile = chooseFusedTile(*Gemm::of(nest), *gemmRows, gpu);
    int64_t scratch = tile                 ? tile->sharedBytes()
                      : splitKOf(nest) > 1 ? threads * vt::kAccumulatorBytes
                                           : 0;
    scratchBytes = std::max(scratchBytes, scratch);
    cycles += tile ? tile->cycles : cyclesOf(nest, gpu);
  }
}

int64_t Grid::widthOf(const Nest &map) const {
  bool startsOnVectors =
      pointsInBlock(map) % kVector == 0 && period * pointsInRow(map) % kVector == 0;
  return startsOnVectors && pointsInBlock(map) > threads ? widthAlong(map, map.points()) : 1;
}

int64_t Grid::splitKOf(const Nest &sum) const {
  if (lanesOf(sum) != 0)
    return 1;
  return std::clamp<int64_t>(threads / powerOfTwoAbove(pointsInBlock(sum)), 1,
                             powerOfTwoAbove(chainsOf(sum)));
}

/// A nest that is no GEMM is bound by memory: by its latency in each pass, or by its bandwidth.
double Grid::cyclesOf(const Nest &nest, const GpuTarget &gpu) const {
  constexpr int64_t kLoadsInFlight = 8;
  constexpr double kPassCycles = 300;
  int64_t terms = nest.summed().size();
  int64_t sharing = std::max(lanesOf(nest), splitKOf(nest));
  int64_t width = nest.kind == GroupKind::Map ? widthOf(nest) : 1;
  int64_t passes = divideCeilSigned(pointsInBlock(nest) * sharing, threads * width) *
                   divideCeilSigned(terms, sharing * kLoadsInFlight);
  int64_t elementBytes = 1;
  nest.forEachOperand([&](const Operand &operand, bool) {
    elementBytes = std::max(elementBytes, schema::sizeOf(operand.type()));
  });
  double waves = double(blocks * threads) / double(gpu.multiprocessors * gpu.threads);
  return std::max(kPassCycles * double(passes) * std::max(1.0, waves),
                  streamCycles(nest.points().size() * terms * elementBytes, gpu));
}

SmallVector<int64_t> phasesOf(const Task &task) {
  SmallVector<int64_t> phases;
  int64_t phase = 0;
  // Whether each buffer that has been touched since the last barrier was written.
  DenseMap<const Buffer *, bool> touched;
  for (const Nest &nest : task.nests) {
    bool clashes = false;
    nest.forEachOperand([&](const Operand &operand, bool writes) {
      auto earlier = touched.find(operand.view.buffer);
      clashes |= earlier != touched.end() && (writes || earlier->second);
    });
    if (clashes) {
      ++phase;
      touched.clear();
    }
    nest.forEachOperand(
        [&](const Operand &operand, bool writes) { touched[operand.view.buffer] |= writes; });
    phases.push_back(phase);
  }
  return phases;
}

} // namespace voltaic::cuda
