#include "compiler/target/cpu/Nest.h"

#include "compiler/schedule/Ports.h"

namespace voltaic::cpu {
namespace {

bool isUpdatedInPlace(vt::GroupOp group, mlir::Value tensor) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(tensor);
  schedule::Slot slot = argument ? schedule::slotOf(argument) : nullptr;
  return slot && llvm::any_of(group.getResults(), [&](mlir::Value result) {
           return schedule::slotTakenBy(result) == slot;
         });
}

} // namespace

Operand::Operand(vt::GroupOp group, const vt::Access &access, llvm::ArrayRef<int64_t> tileSizes,
                 int64_t lanes)
    : Addressing(access, group.getLoopSizes()), role(access.role), type(vt::dtypeOf(access.tensor)),
      isFlag(role == vt::Access::Role::Result && group.isFlag(access.tensor)),
      isOverwritten(isUpdatedInPlace(group, access.tensor)),
      firstOfRegion(role == vt::Access::Role::Term ? 0 : group.getTerms().size()) {
  schedule::Storage storage = schedule::storageOf(vt::storedTypeOf(access.tensor));
  bytes = storage.bytes;
  format = storage.format;
  if (isInBlocks()) {
    termStrides.assign(tileSizes.size(), 0);
    for (auto [loop, terms] : llvm::zip_equal(access.loops, storage.termStrides))
      if (loop != vt::kNoLoop)
        termStrides[loop] = terms;
  }
  touchedBytes = schedule::storageOf(vt::typeOf(access.tensor)).bytes;
  for (auto [loop, whole, tile] : llvm::enumerate(group.getLoopSizes(), tileSizes))
    if (access.runsAlong(static_cast<int64_t>(loop))) {
      loopsUsed |= uint64_t{1} << loop;
      if (tile < whole)
        touchedBytes = touchedBytes / whole * tile;
    }
  auto [best, axis] = schedule::vectorAccessOf(access, group.getVectorLoop(), lanes);
  bool isContiguous =
      axis == storage.innermostAxis && (best == AccessPattern::Aligned || storage.panelWidth == 0);
  pattern = best == AccessPattern::Broadcast || isContiguous ? best : AccessPattern::Gather;

  // For a slice across panels, `start` takes the whole panels before it, or all of a single index.
  for (schedule::ComputedAxis &across : computed) {
    if (across.panelStride == 0 || across.mayBeOutOfBounds || !vt::isLinear(across.index))
      continue;
    auto [lowest, highest] = vt::rangeOf(across.index, group.getLoopSizes());
    int64_t within = lowest == highest ? lowest % storage.panelWidth : 0;
    int64_t panels = lowest / storage.panelWidth;
    start += panels * across.panelStride + within;
    across.index = across.index - (panels * storage.panelWidth + within);
  }
}

int64_t Nest::runLoop() const {
  int64_t last = schedule::lastNonUnitAxis(summed());
  return last < 0 ? vt::kNoLoop : parallelLoops + last;
}

Nest::Nest(vt::GroupOp group, int64_t lanes, llvm::ArrayRef<int64_t> tileSizes)
    : sizes(tileSizes), parallelLoops(std::ssize(group.getSizes())),
      vectorLoop(group.getVectorLoop()), wholeSizes(group.getLoopSizes()),
      isInRegion(vt::regionOf(group)), bandedLoop(vt::bandedLoopOf(group)),
      isCarried(vt::isCarried(group)), leavesChainsOpen(vt::leavesChainsOpen(group)),
      isInKernel(vt::kernelRegionOf(group)) {
  for (int64_t loop : llvm::seq(std::ssize(sizes)))
    if (sizes[loop] < wholeSizes[loop]) {
      cutLoops.push_back(loop);
      share *= static_cast<double>(sizes[loop]) / wholeSizes[loop];
    }
  for (const vt::Access &access : group.getAccesses())
    operands.emplace_back(group, access, tileSizes, lanes);

  // A quantizer makes its own rows and columns of the loops.
  if (group.getKind() == vt::GroupKind::Quantize)
    return;
  // A loop whose own index is needed cannot be collapsed.
  llvm::SmallVector<int64_t> kept{vectorLoop, bandedLoop};
  group->walk([&](vt::IndexOp index) { kept.push_back(index.getLoop()); });
  for (const Operand &operand : operands) {
    if (operand.panelStride != 0 || group.getKind() == vt::GroupKind::Relayout)
      kept.push_back(operand.innermostLoop);
    for (const schedule::ComputedAxis &axis : operand.computed)
      for (int64_t loop : llvm::seq(std::ssize(sizes)))
        if (axis.index.isFunctionOfDim(loop))
          kept.push_back(loop);
  }

  for (int64_t outer = 0, inner = 1; inner < std::ssize(sizes); outer = inner++) {
    auto continues = [&](const Operand &operand) {
      return operand.strides[outer] == operand.strides[inner] * sizes[inner];
    };
    if (inner != parallelLoops && !llvm::is_contained(kept, outer) &&
        !llvm::is_contained(kept, inner) && llvm::all_of(operands, continues))
      sizes[inner] *= std::exchange(sizes[outer], 1);
  }
}

} // namespace voltaic::cpu
