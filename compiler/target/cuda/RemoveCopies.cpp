// Scheduling copies a result that is returned twice, that is an argument, or that would overwrite a
// value too early. On a GPU each such copy is a launch, and a recurrent step would pay for it in
// every iteration. `buildNests` gives a carried value a second buffer wherever it then needs one.
#include "compiler/target/cuda/Policy.h"
#include "compiler/target/cuda/Rewrite.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

bool isReturned(Value tensor) {
  return llvm::is_contained(tensor.getUsers(), tensor.getParentBlock()->getTerminator());
}

/// Makes the producer of what `copy` reads write the copy too, if both have the same points.
Value writeInProducer(vt::GroupOp copy, const vt::Access &read, const vt::Access &write) {
  auto producer = read.tensor.getDefiningOp<vt::GroupOp>();
  if (!schedule::canJoinRegion(producer) || !read.isPlain() ||
      vt::typeOf(read.tensor).getNumElements() != vt::typeOf(write.tensor).getNumElements())
    return {};
  ArrayRef<int64_t> written = cast<DenseI64ArrayAttr>(
      producer.getResultLoops()[cast<OpResult>(read.tensor).getResultNumber()]);
  vt::Loops loops;
  for (int64_t loop : write.loops)
    loops.push_back(loop == vt::kNoLoop ? loop : written[read.axisAlong(loop)]);
  return addResult(producer, scalarOf(read.tensor), copy.getType(0), loops);
}

/// Finds a group with the loops of `copy` that runs once its source is there. The group that
/// updates a carried value is best for a copy of it, since the update can then stay in place.
vt::GroupOp findHost(vt::GroupOp copy, Value source) {
  Block &block = *copy->getBlock();
  auto suits = [&](vt::GroupOp group) {
    Operation *producer = source.getDefiningOp();
    return group && group != copy && !group.isCopy() && group.getSizes() == copy.getSizes() &&
           canChangeReads(group, /*isTerm=*/false) &&
           (!producer || producer->isBeforeInBlock(group));
  };
  auto carried = dyn_cast<BlockArgument>(source);
  if (carried && carried.getArgNumber() < cast<vt::ScanOp>(block.getParentOp()).getCarriedCount())
    if (auto writer =
            block.getTerminator()->getOperand(carried.getArgNumber()).getDefiningOp<vt::GroupOp>();
        suits(writer))
      return writer;
  auto groups = block.getOps<vt::GroupOp>();
  auto found = llvm::find_if(groups, suits);
  return found == groups.end() ? nullptr : *found;
}

} // namespace

void removeCopies(Block &block) {
  const bool isStep = isa<vt::ScanOp>(block.getParentOp());
  for (OpOperand &returned : schedule::returnedBy(block)) {
    auto copy = returned.get().getDefiningOp<vt::GroupOp>();
    if (!copy || !schedule::canJoinRegion(copy) || !copy.isCopy() || !copy->hasOneUse() ||
        vt::isFlag(copy.getOperand(0)) || vt::isFlag(returned.get()) ||
        (!isStep && schedule::slotOf(returned)))
      continue;
    SmallVector<vt::Access> accesses = copy.getAccesses();
    const vt::Access &read = accesses.front();
    const vt::Access &write = accesses.back();
    Value better;
    if (isa_and_present<vt::GroupOp, vt::RegionOp>(read.tensor.getDefiningOp()) &&
        read.tensor.getType() == write.tensor.getType() && read.indices == write.indices &&
        schedule::aliasRootOf(read.tensor) == read.tensor && !isReturned(read.tensor))
      better = read.tensor;
    if (!better)
      better = writeInProducer(copy, read, write);
    if (vt::GroupOp host = !better && isStep ? findHost(copy, read.tensor) : nullptr)
      better = addResult(host, addRead(host, /*isTerm=*/false, read.tensor, read.indices),
                         copy.getType(0), write.loops);
    if (better) {
      returned.set(better);
      copy.erase();
    }
  }
}

} // namespace voltaic::cuda
