#include "compiler/plan/Cost.h"

using namespace mlir;

namespace voltaic::plan {
namespace {

// Two vector operations start in a cycle, and a dependent one waits four.
constexpr double kCyclesPerOp = 0.5;
constexpr double kLatency = 4;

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
      return access.role == vt::Access::Role::Term && access.axisAlong(loop) >= 0 &&
             access.axisAlong(vectorLoop) >= 0;
    };
    if (loop != vectorLoop && llvm::none_of(accesses, needsBoth))
      reuse = std::max(reuse, size);
  }
  return reuse;
}

double termCycles(vt::GroupOp group, int64_t vectorLoop, double vectors) {
  if (group.getKind() != vt::GroupKind::Contract)
    return cyclesOf(group.getTerm());
  double independentSums = vectors * reuseOf(group, vectorLoop);
  // A tile one vector wide needs a load for every FMA.
  double loadBound = vectors > 1 ? kCyclesPerOp : 1.2 * kCyclesPerOp;
  return std::max(loadBound, kLatency / independentSums);
}

} // namespace

SmallVector<int64_t> vectorLoopCandidates(vt::GroupOp group) {
  int64_t parallel = std::ssize(group.getSizes());
  SmallVector<int64_t> loops = llvm::to_vector(llvm::seq<int64_t>(vt::kNoLoop, parallel));
  bool lanesAreIndependent =
      group.getKind() == vt::GroupKind::SumLanes || group.getKind() == vt::GroupKind::Max;
  if (lanesAreIndependent && group.getSummed().size() == 1 && group.getSummed().front() > 1)
    loops.push_back(parallel);
  return loops;
}

double computeCycles(vt::GroupOp group, int64_t vectorLoop, const Target &target) {
  double points = ShapedType::getNumElements(group.getSizes());
  double terms = ShapedType::getNumElements(group.getSummed());
  double perPoint = cyclesOf(group.getBody());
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
  if (group.reduces())
    perPoint += terms * termCycles(group, vectorLoop, vectorsInPanel);
  return points * perPoint;
}

double copyCycles(RankedTensorType type, const Target &target) {
  constexpr double kLaunchCycles = 100;
  constexpr double kCyclesPerVector = 4;
  return kLaunchCycles + kCyclesPerVector * type.getNumElements() / target.lanes;
}

} // namespace voltaic::plan
