#include "compiler/target/cpu/Launches.h"

#include "compiler/ir/Tables.h"
#include "compiler/ir/Tiles.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Storage.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::cpu {

DenseMap<Operation *, size_t> numberLaunches(ModuleOp planned) {
  DenseMap<Operation *, size_t> sites;
  size_t next = 0;
  planned.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto region = dyn_cast<vt::RegionOp>(op);
    if (!isa<vt::GroupOp>(op) && !(region && region.isParallel()))
      return WalkResult::advance();
    sites[op] = next;
    op->walk([&](vt::GroupOp inside) { sites[inside] = next; });
    ++next;
    return WalkResult::skip();
  });
  return sites;
}

const Tactic &tacticAt(size_t site, const schedule::Target &target) {
  return kTactics.at(site < target.tactics.size() ? target.tactics[site] : 0);
}

std::string kernelStem(vt::GroupOp group) {
  StringRef kind = schedule::callsLibrary(group) ? "onednn"
                   : group.getSparse()           ? "sparse"
                                                 : vt::stringifyGroupKind(group.getKind());
  SmallVector<int64_t> sizes = group.getLoopSizes();
  if (sizes.empty())
    sizes.push_back(1);
  return fmt::format("{}_{}", kind.str(), fmt::join(sizes, "x"));
}

std::string kernelStem(vt::RegionOp region) {
  return fmt::format("{}_{}", vt::stringifyRegionKind(region.getKind()).str(),
                     fmt::join(region.getSizes(), "x"));
}

int64_t runsOf(Operation *op) {
  vt::RegionOp region = vt::regionOf(op);
  return region ? vt::countTiles(region.getExtent(), region.getTile()) * runsOf(region) : 1;
}

int64_t trafficOf(Operation *op) {
  // A slice or a lookup reads no more elements than the kernel has points.
  auto group = dyn_cast<vt::GroupOp>(op);
  int64_t points = group ? ShapedType::getNumElements(group.getLoopSizes()) : INT64_MAX;
  if (group && vt::isSweep(group))
    return 0;
  if (group && vt::addressesLists(group.getKind()))
    points = vt::typeOf(group.getInputs()[group.getKind() == vt::GroupKind::Put ? 2 : 0])
                 .getNumElements();
  int64_t bytes = 0;
  SmallVector<Value> tensors(group ? ValueRange(op->getOperands()) : ValueRange());
  if (!group)
    llvm::append_range(tensors, vt::tensorsReadBy(op));
  llvm::append_range(tensors, op->getResults());
  for (Value tensor : tensors)
    bytes += std::min(vt::typeOf(tensor).getNumElements(), points) *
             (vt::blocksOf(tensor) ? 1 : schedule::elementBytesOf(tensor));
  return bytes;
}

} // namespace voltaic::cpu
