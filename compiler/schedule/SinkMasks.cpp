// A mask that all iterations of a scan share is computed before the scan, and takes memory that is
// quadratic in the context. Inside the scan it fuses into its readers, and takes none.
#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/ScalarOps.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_SINKMASKSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The ops that compute `mask` from indices and far smaller tensors, if they are few and cheap.
SmallVector<Operation *> findMaskRecipe(Value mask) {
  constexpr int64_t kMinRatio = 16;
  constexpr size_t kMaxOps = 32;
  auto isSmall = [&](Value tensor) {
    return kMinRatio * vt::typeOf(tensor).getNumElements() <= vt::typeOf(mask).getNumElements();
  };
  llvm::SetVector<Operation *> ops;
  for (SmallVector<Value> pending{mask}; !pending.empty() && ops.size() <= kMaxOps;) {
    Value tensor = pending.pop_back_val();
    Operation *op = tensor.getDefiningOp();
    if (isSmall(tensor))
      continue;
    if (!isCheapToRepeat(op) && !isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp,
                                                 vt::IotaOp, vt::ConstantOp>(op))
      return {};
    if (ops.insert(op))
      llvm::append_range(pending, op->getOperands());
  }
  if (ops.size() > kMaxOps)
    return {};
  SmallVector<Operation *> sorted = ops.takeVector();
  llvm::sort(sorted, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return sorted;
}

void sinkMasksInto(vt::ScanOp scan) {
  for (Value captured : llvm::to_vector(scan.getCaptures())) {
    // A mask only passes through a scan with a carry, such as one over the chunks of a batch.
    if (scan.getCarriedCount() > 0 &&
        llvm::none_of(vt::capture(scan, captured).getUsers(), llvm::IsaPred<vt::ScanOp>))
      continue;
    SmallVector<Operation *> recipe = findMaskRecipe(captured);
    if (vt::rankOf(captured) < 2 || recipe.empty() || captured.getDefiningOp<vt::ConstantOp>())
      continue;
    auto builder = OpBuilder::atBlockBegin(&scan.getBody().front());
    IRMapping inside;
    for (Operation *op : recipe) {
      for (Value operand : op->getOperands()) {
        if (inside.contains(operand))
          continue;
        if (Operation *source = operand.getDefiningOp();
            isa_and_present<vt::IotaOp, vt::ConstantOp>(source))
          builder.clone(*source, inside);
        else
          inside.map(operand, vt::capture(scan, operand));
      }
      builder.clone(*op, inside);
    }
    vt::capture(scan, captured).replaceAllUsesWith(inside.lookup(captured));
  }
}

struct SinkMasksPass : impl::SinkMasksPassBase<SinkMasksPass> {
  void runOnOperation() override {
    // Outer scans come first, so a mask can sink through several.
    getOperation().walk<WalkOrder::PreOrder>(sinkMasksInto);
    vt::eraseDeadOps(getOperation().front());
  }
};

} // namespace

} // namespace voltaic::schedule
