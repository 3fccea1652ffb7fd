#include "compiler/target/cuda/Grid.h"

#include "compiler/target/cuda/Indexing.h"
#include "compiler/target/cuda/Quantizer.h"
#include "compiler/target/cuda/Tables.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// A sector of 32 bytes is the least that memory delivers.
constexpr int64_t kSumsInSector = 32 / vt::kAccumulatorBytes;

int64_t powerOfTwoAbove(int64_t count) { return static_cast<int64_t>(llvm::PowerOf2Ceil(count)); }

/// The chains of a point that threads can add side by side.
int64_t chainsOf(const Nest &nest) {
  return nest.isOneChain() || nest.openChain
             ? 1
             : divideCeilSigned(nest.summed().size(), vt::kChainLength);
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
    return hasLongRows(nest) ? 1 : kBlockThreads / lanes;
  if (fillsGpu)
    return kBlockThreads;
  return std::max(kBlockThreads / powerOfTwoAbove(chainsOf(nest)),
                  liesAlongSum(nest) ? 1 : kSumsInSector);
}

/// How often a block runs `nest`.
double tripsOf(const Nest &nest) {
  for (const Cut &cut : nest.cuts)
    if (cut.level == Cut::Strip)
      return double(divideCeilSigned(cut.whole, nest.sizes[cut.loop]));
  return 1;
}

/// The bytes that memory delivers for `operand`. They are more than it has if the tile of a block
/// is narrower than a sector, or if all blocks read more of it than the level-1 cache keeps.
double sectorBytesOf(const Nest &nest, const Operand &operand) {
  constexpr double kFirstLevelBytes = 32 << 10;
  auto bytes = double(nest.touchedBytes(operand));
  double bytesInBlock = bytes;
  double readers = 1;
  for (const Cut &cut : nest.cuts) {
    if (cut.level != Cut::Block)
      continue;
    const auto tiles = double(divideCeilSigned(cut.whole, nest.sizes[cut.loop]));
    if (operand.runsAlong(cut.loop))
      bytesInBlock /= tiles;
    else
      readers *= tiles;
    if (operand.strides[cut.loop] != 0 && operand.view.elements > cut.whole)
      bytes *= std::max(1.0, double(kSumsInSector) / double(nest.sizes[cut.loop] *
                                                            std::abs(operand.strides[cut.loop])));
  }
  return bytesInBlock > kFirstLevelBytes ? bytes * readers : bytes;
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

bool hasLongRows(const Nest &nest) {
  // The rows of 16 warps on each multiprocessor of an RTX 4060 then fill its cache.
  constexpr int64_t kLeastTerms = 16384;
  return lanesOf(nest) != 0 && nest.summed().size() >= kLeastTerms;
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
    // All terms but the updates are lists, of which only some may run along a shared axis.
    return loop == nest.entryLoop || nest.boundsRunAlong(loop) ||
           llvm::any_of(llvm::drop_begin(nest.terms),
                        [&](const Operand &list) { return list.runsAlong(loop); });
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
  } else if (first.kind == GroupKind::Quantize) {
    planQuantizer(first, gpu, *this);
  } else if (first.multipliesInt8()) {
    planMma(first, gpu, *this);
  } else if (task.isFused()) {
    blocks = task.blocks();
    Grid alone = *this;
    bool isShared = blocks > gpu.multiprocessors && planTiles(task, 2, gpu);
    if (alone.planTiles(task, 1, gpu) && (!isShared || alone.cycles < cycles))
      *this = alone;
  } else if (std::optional<Gemm> gemm = Gemm::of(first)) {
    const Tile &tile = tiles.front().emplace(chooseTile(*gemm, gpu));
    blocks = tile.count(*gemm);
    threads = tile.threads();
    scratchBytes = tile.sharedBytes();
    cycles = tile.cycles;
    int64_t acrossFirst = rereadBytesOf(*gemm, tile, /*runsDownFirst=*/false, gpu);
    rereadBytes = std::min(acrossFirst, rereadBytesOf(*gemm, tile, /*runsDownFirst=*/true, gpu));
    runsDownFirst = rereadBytes < acrossFirst;
    occupancy = tile.occupancy;
  } else {
    pointsEach = std::min(pointsInLoneBlock(first, gpu), first.points().size());
    blocks = divideCeilSigned(first.points().size(), pointsEach);
    scratchBytes = scratchBytesOf(first);
    cycles = cyclesOf(first, gpu.threads / threads, gpu);
  }
  occupancy = std::min(occupancy, divideCeilSigned(blocks, gpu.multiprocessors));
}

bool Grid::planTiles(const Task &task, int64_t resident, const GpuTarget &gpu) {
  constexpr int64_t kDriverBytes = 1024 + kLineBytes;
  int64_t room =
      std::min(kMaxSharedBytes, gpu.sharedBytes / resident - kDriverBytes) - task.tileBytes;
  occupancy = resident;
  int64_t gemms =
      llvm::count_if(task.nests, [](const Nest &nest) { return Gemm::of(nest).has_value(); });
  for (auto [nest, tile] : llvm::zip_equal(task.nests, tiles)) {
    std::optional<Gemm> gemm = Gemm::of(nest);
    tile = gemm ? chooseFusedTile(*gemm, gemms - 1, resident, room, gpu) : std::nullopt;
    scratchBytes = std::max(scratchBytes, tile ? tile->sharedBytes() : scratchBytesOf(nest));
    if ((gemm && !tile) || scratchBytes > room)
      return false;
  }
  auto rounds = double(divideCeilSigned(blocks, resident * gpu.multiprocessors));
  // Without a GEMM, registers leave room for more blocks than the kernel asks for.
  if (resident > 1 && llvm::none_of(tiles, [](const auto &tile) { return tile.has_value(); }))
    resident = std::min(gpu.threads / threads, gpu.blocksThatFit(scratchBytes + task.tileBytes));
  for (auto [nest, tile] : llvm::zip_equal(task.nests, tiles))
    cycles += tile ? tile->cycles * rounds * tripsOf(nest) : cyclesOf(nest, resident, gpu);
  return true;
}

int64_t Grid::scratchBytesOf(const Nest &nest) const {
  if (hasLongRows(nest))
    return 2 * threads * kTermsOfLongRow * vt::kAccumulatorBytes;
  return splitKOf(nest) > 1 ? threads * vt::kAccumulatorBytes : 0;
}

int64_t Grid::widthOf(const Nest &map) const {
  return pointsInBlock(map) % kVector == 0 && pointsInBlock(map) > threads
             ? widthAlong(map, map.points())
             : 1;
}

int64_t Grid::splitKOf(const Nest &sum) const {
  if (lanesOf(sum) != 0)
    return 1;
  return std::clamp<int64_t>(threads / powerOfTwoAbove(pointsInBlock(sum)), 1,
                             powerOfTwoAbove(chainsOf(sum)));
}

/// A nest that is no GEMM is bound by the latency of each pass, by the bandwidth of the cache, or
/// by its instructions.
double Grid::cyclesOf(const Nest &nest, int64_t resident, const GpuTarget &gpu) const {
  constexpr int64_t kLoadsInFlight = 8;
  constexpr double kPassCycles = 300;
  constexpr double kSharedPassCycles = 100;
  int64_t points = pointsInBlock(nest);
  int64_t terms = nest.summed().size();
  int64_t sharing = hasLongRows(nest) ? threads : std::max(lanesOf(nest), splitKOf(nest));
  int64_t width = nest.kind == GroupKind::Map ? widthOf(nest) : 1;
  int64_t passes = divideCeilSigned(points * sharing, threads * width) *
                   divideCeilSigned(terms, sharing * kLoadsInFlight);
  double bytes = 0;
  nest.forEachOperand([&](const Operand &operand, bool) {
    bytes += operand.view.buffer->isShared ? 0 : sectorBytesOf(nest, operand);
  });
  double waves = std::max(1.0, double(blocks) / double(gpu.multiprocessors * resident));
  int64_t instructions = points * (terms * (countOps(nest.prologue) + std::ssize(nest.terms)) +
                                   countOps(nest.epilogue) + std::ssize(nest.inputs));
  double issue =
      double(instructions * divideCeilSigned(blocks, gpu.multiprocessors)) / kLanesInCycle;
  double latency = (bytes == 0 ? kSharedPassCycles : kPassCycles) * double(passes) * waves;
  return std::max(tripsOf(nest) * std::max(latency, issue), cacheCycles(bytes, gpu));
}

SmallVector<int64_t> phasesOf(const Task &task) {
  SmallVector<int64_t> phases;
  int64_t phase = 0;
  // Whether each buffer that has been touched since the last barrier was written.
  DenseMap<const Buffer *, bool> touched;
  const Operation *stripLoop = task.nests.front().stripLoop;
  for (const Nest &nest : task.nests) {
    bool clashes = std::exchange(stripLoop, nest.stripLoop) != nest.stripLoop;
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
