// Moves out of a scan the kernels that give the same in every turn: copies that fusion and layouts
// have made of what the scan captures.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Passes.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

bool isCapture(vt::ScanOp scan, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && argument.getArgNumber() >= scan.getCarriedCount() &&
         !scan.isSequence(argument.getArgNumber());
}

void hoistFrom(vt::ScanOp scan) {
  bool hasMoved = false;
  for (Operation &op : llvm::make_early_inc_range(scan.getBody().front().without_terminator())) {
    if (op.getNumOperands() == 0 ||
        !llvm::all_of(op.getOperands(), [&](Value one) { return isCapture(scan, one); }))
      continue;
    op.moveBefore(scan);
    for (OpOperand &operand : op.getOpOperands())
      operand.set(scan.getOperand(cast<BlockArgument>(operand.get()).getArgNumber()));
    for (Value result : op.getResults()) {
      Value inside = vt::capture(scan, result);
      result.replaceAllUsesExcept(inside, scan);
    }
    hasMoved = true;
  }
  if (hasMoved)
    vt::pruneScan(scan);
}

} // namespace

void hoistInvariants(func::FuncOp function) {
  (void)vt::forEachBlock(function.front(), [](Block &block) {
    for (vt::ScanOp scan : llvm::to_vector(block.getOps<vt::ScanOp>()))
      hoistFrom(scan);
    return success();
  });
}

} // namespace voltaic::schedule
