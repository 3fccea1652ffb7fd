#include "compiler/schedule/Cost.h"

#include "compiler/ir/DType.h"
#include "compiler/ir/Tables.h"
#include "compiler/schedule/AccessPattern.h"
#include "compiler/schedule/BlockLayouts.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

// Two vector operations can start in each cycle, and a dependent one waits for four cycles.
constexpr double kCyclesPerOp = 0.5;
constexpr double kLatency = 4;
/// An int8 product takes this many terms in the time of one FMA, on AVX2.
constexpr double kInt8Speedup = 2;

double cyclesOf(Region &region) {
  return kCyclesPerOp * (region.getNumArguments() + region.front().getOperations().size());
}

/// The size of the longest parallel loop along which the vector operands can be reused.
int64_t reuseOf(vt::GroupOp group, int64_t vectorLoop) {
  SmallVector<vt::Access> accesses = group.getAccesses();
  int64_t reuse = 1;
  for (auto [index, size] : llvm::enumerate(group.getSizes())) {
    auto loop = static_cast<int64_t>(index);
    auto needsBoth = [&](const vt::Access &access) {
      return access.role == vt::Access::Role::Term && access.runsAlong(loop) &&
             access.runsAlong(vectorLoop);
    };
    if (loop != vectorLoop && llvm::none_of(accesses, needsBoth))
      reuse = std::max(reuse, size);
  }
  return reuse;
}

/// Whether the vectors of successive terms lie far apart, where caches serve them badly.
bool hasLargeTermStride(vt::GroupOp group, int64_t vectorLoop) {
  constexpr int64_t kNearVectors = 8;
  int64_t term = lastSummedLoop(group);
  return llvm::any_of(group.getAccesses(), [&](const vt::Access &access) {
    if (access.role != vt::Access::Role::Term || !access.runsAlong(vectorLoop) ||
        term == vt::kNoLoop)
      return false;
    int64_t distance = 1;
    for (auto [index, size] : llvm::zip_equal(access.indices, vt::shapeOf(access.tensor)))
      distance = index.isFunctionOfDim(term)
                     ? 1
                     : distance * (index.isFunctionOfDim(vectorLoop) ? 1 : size);
    return distance > kNearVectors;
  });
}

/// Whether vectors are loaded from a convolution's patches, while the other factor is broadcast.
/// The other way round, the rows of a microtile are neighbouring patches, which share cache lines.
bool loadsVectorsOfPatches(vt::GroupOp group, int64_t vectorLoop) {
  bool loadsPatches = false;
  bool broadcasts = false;
  for (const vt::Access &access : group.getAccesses()) {
    if (access.role != vt::Access::Role::Term)
      continue;
    auto slides = [&](AffineExpr index) {
      return llvm::count_if(llvm::seq(group.getLoopSizes().size()),
                            [&](size_t loop) { return index.isFunctionOfDim(loop); }) > 1;
    };
    if (access.runsAlong(vectorLoop))
      loadsPatches |= llvm::any_of(access.indices, slides);
    else
      broadcasts = true;
  }
  return loadsPatches && broadcasts;
}

double termCycles(vt::GroupOp group, int64_t vectorLoop, double vectors) {
  if (group.getKind() != vt::GroupKind::Contract)
    return cyclesOf(group.getPrologue());
  double independentSums = vectors * reuseOf(group, vectorLoop);
  // A microtile that is one vector wide needs a load for every FMA.
  double loadBound = vectors > 1 ? kCyclesPerOp : 1.2 * kCyclesPerOp;
  if (group.multipliesInt8())
    return std::max(loadBound, kLatency / independentSums) / kInt8Speedup;
  if (hasLargeTermStride(group, vectorLoop))
    loadBound *= 2;
  else if (loadsVectorsOfPatches(group, vectorLoop))
    loadBound *= 1.2;
  return std::max(loadBound, kLatency / independentSums);
}

/// The extra cycles for each vector that are spent on unaligned loads and gathers. A scalar
/// map finds the place of each element as a gather does.
double fetchCycles(vt::GroupOp group, vt::Access::Role role, int64_t vectorLoop, int64_t lanes) {
  constexpr double kCyclesPerGatheredLane = 2;
  double cycles = 0;
  for (const vt::Access &access : group.getAccesses()) {
    if (access.role != role || access.isPlain())
      continue;
    AccessPattern pattern = vectorAccessOf(access, vectorLoop, lanes).pattern;
    if (pattern == AccessPattern::Gather)
      cycles += kCyclesPerGatheredLane * lanes;
    else if (vectorLoop == vt::kNoLoop && !group.reduces())
      cycles += kCyclesPerGatheredLane;
    else if (pattern == AccessPattern::Unaligned)
      cycles += kCyclesPerOp / 2;
  }
  return cycles;
}

/// The cycles for each vector that a quantizer spends on its results in blocks, on Zen 3.
double quantizingCycles(vt::GroupOp group, int64_t vectorLoop, double producerCycles,
                        const Target &target) {
  constexpr double kRotateAndRound = 4;
  constexpr double kTranspose = 1;
  constexpr double kScatterWords = 2;
  double cycles = 0;
  for (const vt::Access &access : group.getAccesses()) {
    if (!vt::blocksOf(access.tensor))
      continue;
    cycles += kRotateAndRound;
    const vt::Loops terms = termLoopsOf(access.tensor, access.loops);
    if (!llvm::is_contained(terms, vectorLoop)) {
      if (panelLoopOf(access) != vectorLoop)
        cycles += panelLoopOf(access) == vt::kNoLoop ? kTranspose : kScatterWords;
      continue;
    }
    cycles += kTranspose;
    // Runs that do not begin with a panel take two evaluations of the producer.
    if (terms.size() > 1 && group.getSizes()[vectorLoop] % target.panelWidth != 0)
      cycles += producerCycles + kTranspose;
  }
  return cycles;
}

/// The lanes of a quantizer are neighbouring terms of one direction and lines of the other.
SmallVector<int64_t> vectorLoopsOfQuantizer(vt::GroupOp group) {
  const SmallVector<vt::Loops, 2> directions = directionsOf(group);
  return llvm::filter_to_vector(llvm::seq(std::ssize(group.getSizes())), [&](int64_t loop) {
    for (const vt::Loops &terms : directions)
      if (llvm::is_contained(terms, loop))
        return loop == terms.back();
    return directions.size() == 1;
  });
}

} // namespace

int64_t lastSummedLoop(vt::GroupOp group) {
  int64_t axis = lastNonUnitAxis(group.getSummed());
  return axis < 0 ? vt::kNoLoop : std::ssize(group.getSizes()) + axis;
}

SmallVector<int64_t> vectorLoopCandidates(vt::GroupOp group) {
  if (callsLibrary(group) || vt::addressesLists(group.getKind()))
    return {vt::kNoLoop};
  // A table is dense, and a copy of it would not be skipped with its sweep.
  if (vt::isSweep(group))
    return {std::ssize(group.getSizes()) - 1};
  if (vt::SparseAttr weight = group.getSparseAttr())
    return {weight.getLoop()};
  if (group.multipliesInt8() || group.getKind() == vt::GroupKind::Quantize) {
    SmallVector<int64_t> loops = group.reduces() ? SmallVector<int64_t>(vectorLoopsOfFactors(group))
                                                 : vectorLoopsOfQuantizer(group);
    return loops.empty() ? SmallVector<int64_t>{vt::kNoLoop} : loops;
  }
  int64_t parallel = std::ssize(group.getSizes());
  SmallVector<int64_t> loops = llvm::to_vector(llvm::seq<int64_t>(vt::kNoLoop, parallel));
  if (group.getKind() == vt::GroupKind::Scatter) {
    SmallVector<vt::Access> terms = group.getAccesses();
    llvm::erase_if(loops, [&](int64_t loop) {
      return loop != vt::kNoLoop && (!terms[0].runsAlong(loop) || terms[1].runsAlong(loop));
    });
  }
  bool lanesAreIndependent =
      group.getKind() == vt::GroupKind::SumLanes || group.getKind() == vt::GroupKind::Max;
  if (lanesAreIndependent && group.getSummed().size() == 1 && group.getSummed().front() > 1)
    loops.push_back(parallel);
  return loops;
}

double computeCycles(vt::GroupOp group, int64_t vectorLoop, const Target &target) {
  double points = ShapedType::getNumElements(group.getSizes());
  double terms = group.getTermCount();
  double perPoint = cyclesOf(group.getEpilogue()) +
                    fetchCycles(group, vt::Access::Role::Input, vectorLoop, target.lanes);
  if (group.getKind() == vt::GroupKind::Quantize)
    perPoint += quantizingCycles(group, vectorLoop, perPoint, target);
  double vectorsInPanel = 1;
  if (vectorLoop != vt::kNoLoop) {
    int64_t size = group.getLoopSizes()[vectorLoop];
    int64_t width = target.panelWidthFor(size);
    double vectorsPerElement =
        static_cast<double>(llvm::alignTo(size, width)) / target.lanes / size;
    vectorsInPanel = static_cast<double>(width) / target.lanes;
    if (vectorLoop < std::ssize(group.getSizes())) {
      points *= vectorsPerElement;
    } else {
      terms *= vectorsPerElement;
      perPoint += kLatency * llvm::Log2_64(vt::kSumLanes);
    }
  }
  if (group.getKind() == vt::GroupKind::Scatter)
    terms *= static_cast<double>(vt::typeOf(group.getTerms()[0]).getNumElements()) /
             ShapedType::getNumElements(group.getLoopSizes());
  if (group.reduces())
    perPoint += terms * (termCycles(group, vectorLoop, vectorsInPanel) +
                         fetchCycles(group, vt::Access::Role::Term, vectorLoop, target.lanes));
  return points * perPoint;
}

int64_t splitKBytes(vt::GroupOp group, int64_t vectorLoop, const Target &target) {
  // Without split-K each tile reads all the terms, which is wasteful while the results are few.
  constexpr int64_t kMaxResults = 16384;
  constexpr int64_t kResultsInTile = 1024;
  constexpr int64_t kMinChains = 4;
  std::optional<vt::Part> part = vt::Part::of(group);
  if (callsLibrary(group) || group.getSparse() || (part && part->isOneChain) ||
      !group.sumsInChains())
    return 0;
  int64_t results = 1;
  for (auto [loop, size] : llvm::enumerate(group.getSizes()))
    results *=
        std::cmp_equal(loop, vectorLoop) ? llvm::alignTo(size, target.panelWidthFor(size)) : size;
  int64_t chains =
      llvm::divideCeilSigned(ShapedType::getNumElements(group.getSummed()), vt::kChainLength);
  if (results > kMaxResults || chains < std::max(kMinChains, results / kResultsInTile))
    return 0;
  // The first cache line counts the finished tiles, and the sums of each chain follow it.
  return kCacheLineBytes + llvm::alignTo(chains * results * vt::kAccumulatorBytes, kCacheLineBytes);
}

double copyCycles(RankedTensorType type, const Target &target) {
  constexpr double kLaunchCycles = 100;
  // A copy that does not fit a core's cache waits for the shared one. Measured on Zen 3.
  double perVector = vt::denseBytesOf(type) > target.cacheBytes ? 14 : 4;
  return kLaunchCycles + perVector * type.getNumElements() / target.lanes;
}

} // namespace voltaic::schedule
