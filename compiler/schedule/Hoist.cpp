// Loop-invariant code motion. Fusion and the choice of layouts add copies of the tensors that a
// scan captures, and these need to run only once.
#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_HOISTPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

void hoistFrom(vt::ScanOp scan) {
  bool hasMoved = false;
  for (Operation &op : llvm::make_early_inc_range(scan.getBody().front().without_terminator())) {
    if (op.getNumOperands() == 0 || !llvm::all_of(op.getOperands(), capturedAs))
      continue;
    op.moveBefore(scan);
    for (OpOperand &operand : op.getOpOperands())
      operand.set(capturedAs(operand.get()));
    for (Value result : op.getResults()) {
      Value inside = vt::capture(scan, result);
      result.replaceAllUsesExcept(inside, scan);
    }
    hasMoved = true;
  }
  if (hasMoved)
    vt::pruneScan(scan);
}

struct HoistPass : impl::HoistPassBase<HoistPass> {
  // Inner scans come first, so a kernel can move out of several.
  void runOnOperation() override { getOperation().walk(hoistFrom); }
};

} // namespace

} // namespace voltaic::schedule
