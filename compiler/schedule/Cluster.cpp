#include "compiler/schedule/Cluster.h"

#include "compiler/schedule/Storage.h"

#include <numeric>

using namespace mlir;

namespace voltaic::schedule {

int64_t innerBytesOf(ArrayRef<Operation *> ops) {
  return llvm::sum_of(llvm::map_range(innerTensorsOf(ops), tensorBytesOf), int64_t{0});
}

bool needsWholePanels(vt::GroupOp group, int64_t loop) {
  return loop == group.getVectorLoop() ||
         llvm::any_of(group.getAccesses(), [&](const vt::Access &access) {
           Storage storage = storageOf(vt::typeOf(access.tensor));
           bool isVectorized =
               storage.panelWidth != 0 || group.getKind() == vt::GroupKind::Relayout;
           return isVectorized && storage.innermostAxis >= 0 &&
                  access.loops[storage.innermostAxis] == loop;
         });
}

Ops groupsAround(const RegionFormer &former, Value tensor, int64_t axis, int64_t minBytes) {
  llvm::SetVector<Operation *> found;
  llvm::SetVector<std::pair<Value, int64_t>> reached;
  reached.insert({tensor, axis});
  for (size_t next = 0; next < reached.size(); ++next) {
    auto [large, along] = reached[next];
    Ops neighbours(large.getUsers());
    neighbours.push_back(large.getDefiningOp());
    for (Operation *op : neighbours) {
      auto group = dyn_cast<vt::GroupOp>(op);
      if (!group || !canJoinRegion(group) ||
          group->getBlock() != tensor.getDefiningOp()->getBlock())
        continue;
      SmallVector<vt::Access> accesses = group.getAccesses();
      int64_t loop = llvm::find_if(accesses, [&](const vt::Access &one) {
                       return one.tensor == large;
                     })->loops[along];
      if (loop == vt::kNoLoop || !found.insert(group))
        continue;
      for (const vt::Access &access : accesses)
        if (access.axisAlong(loop) >= 0 && tensorBytesOf(access.tensor) >= minBytes &&
            access.tensor.getDefiningOp<vt::GroupOp>() &&
            access.tensor.getDefiningOp()->getBlock() == group->getBlock())
          reached.insert({access.tensor, access.axisAlong(loop)});
    }
  }
  return found.empty() ? Ops() : former.convexHull(found.getArrayRef());
}

Cluster::Cluster(const RegionFormer &former, Ops members, vt::GroupOp seed, const Target &target)
    : ops(std::move(members)), loops(former.enclosingLoops(ops)), target(target) {
  if (vt::RegionOp outer = vt::regionOf(seed))
    extent.assign(outer.getTile());
  for (auto [loop, size] : llvm::enumerate(seed.getSizes())) {
    if (size == 1 || llvm::is_contained(vt::alongOf(seed), loop))
      continue;
    std::optional<CommonLoop> common = former.follow(ops, seed, static_cast<int64_t>(loop));
    if (common && common->isCuttable && canCarry(ops, *common))
      add(std::move(*common));
    else if (common)
      uncut.push_back(std::move(*common));
  }
}

void Cluster::add(CommonLoop loop) {
  extent.push_back(loop.size);
  loops.push_back(std::move(loop));
}

bool Cluster::canCut(size_t loop, vt::RegionKind kind) const {
  return loops[loop].isCuttable && canCarry(ops, loops[loop]) && !isBanded(loops[loop]) &&
         (kind == vt::RegionKind::Serial || !loops[loop].isSummed);
}

int64_t Cluster::rows(vt::RegionKind kind) const {
  int64_t count = 1;
  for (size_t loop : llvm::seq(loops.size()))
    count *= canCut(loop, kind) ? extent[loop] : 1;
  return count;
}

vt::Shape Cluster::tileOf(int64_t wanted, vt::RegionKind kind) const {
  vt::Shape tile = extent;
  for (size_t loop : llvm::reverse(llvm::seq(loops.size())))
    if (canCut(loop, kind)) {
      tile[loop] = pieceOf(loop, wanted);
      wanted = tile[loop] < extent[loop] ? 1 : wanted / tile[loop];
    }
  return tile;
}

int64_t Cluster::pieceOf(size_t loop, int64_t wanted) const {
  int64_t grain = grainOf(loops[loop]);
  int64_t size = extent[loop];
  if (wanted >= size)
    return size;
  wanted = std::max(wanted / grain, int64_t{1}) * grain;
  for (int64_t piece = wanted; 2 * piece > wanted; piece -= grain)
    if (size % piece == 0 && loops[loop].size % piece == 0)
      return piece;
  return std::min<int64_t>(
      llvm::alignTo(llvm::divideCeilSigned(size, llvm::divideCeilSigned(size, wanted)), grain),
      size);
}

bool Cluster::hasSums() const {
  return llvm::any_of(loops,
                      [](const CommonLoop &loop) { return loop.isCuttable && loop.isSummed; });
}

bool Cluster::isBanded(const CommonLoop &loop) const {
  return llvm::any_of(groupsOf(ops), [&](vt::GroupOp group) {
    return loop.in(group) != vt::kNoLoop && loop.in(group) == vt::bandedLoopOf(group);
  });
}

int64_t Cluster::grainOf(const CommonLoop &loop) const {
  auto hasPanels = [&](vt::GroupOp group) { return needsWholePanels(group, loop.in(group)); };
  return std::lcm(llvm::any_of(groupsOf(ops), hasPanels) ? target.panelWidth : 1, loop.blockGrain);
}

} // namespace voltaic::schedule
