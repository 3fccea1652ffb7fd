#include "compiler/target/cpu/Launches.h"

#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Storage.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::cpu {

bool isParallelScan(vt::ScanOp scan) {
  // With fewer independent iterations than this, threads are better spent inside each.
  constexpr uint64_t kMinParallelIterations = 16;
  return scan.getCarriedCount() == 0 && scan.getLength() >= kMinParallelIterations;
}

DenseMap<Operation *, size_t> numberLaunches(ModuleOp planned) {
  DenseMap<Operation *, size_t> sites;
  size_t next = 0;
  planned.walk<WalkOrder::PreOrder>([&](Operation *op) {
    auto scan = dyn_cast<vt::ScanOp>(op);
    if (!isa<vt::GroupOp>(op) && !(scan && isParallelScan(scan)))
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

int64_t trafficOf(Operation *op) {
  // A slice or a lookup reads no more elements than the kernel has points.
  auto group = dyn_cast<vt::GroupOp>(op);
  int64_t points = group ? ShapedType::getNumElements(group.getLoopSizes()) : INT64_MAX;
  int64_t bytes = 0;
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    bytes +=
        std::min(vt::typeOf(tensor).getNumElements(), points) * schedule::elementBytesOf(tensor);
  return bytes;
}

} // namespace voltaic::cpu
