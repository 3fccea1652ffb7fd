#include "compiler/autograd/BackwardWalk.h"

#include "compiler/autograd/Rules.h"

#include <mlir/IR/TypeUtilities.h>

using namespace mlir;

namespace voltaic::vt {

BackwardWalk::BackwardWalk(GraphBuilder &builder, ValueRange inputs)
    : builder(builder), inputs(llvm::from_range, inputs), active(this->inputs) {}

void BackwardWalk::seed(Value output, Value gradient) { contributions[output].push_back(gradient); }

LogicalResult BackwardWalk::run(llvm::iterator_range<Block::iterator> forward) {
  SmallVector<Operation *> dependents;
  for (Operation &op : forward) {
    if (llvm::none_of(op.getOperands(), [&](Value x) { return active.contains(x); }))
      continue;
    dependents.push_back(&op);
    for (Value result : op.getResults())
      if (getElementTypeOrSelf(result).isF32())
        active.insert(result);
  }
  for (Operation *op : llvm::reverse(dependents)) {
    builder.setOrigin(op);
    auto scan = dyn_cast<ScanOp>(op);
    if (failed(scan ? visitScan(scan) : visit(op)))
      return failure();
  }
  return success();
}

LogicalResult BackwardWalk::visit(Operation *op) {
  Value dy = op->getNumResults() == 1 ? total(op->getResult(0)) : Value();
  if (!dy)
    return success();
  for (OpOperand &operand : llvm::reverse(op->getOpOperands())) {
    if (!active.contains(operand.get()))
      continue;
    if (auto contract = dyn_cast<ContractOp>(op);
        contract && visitConvolution(contract, operand.getOperandNumber(), dy))
      continue;
    FailureOr<Value> dx = pullBack(builder, op, operand.getOperandNumber(), dy);
    if (failed(dx))
      return failure();
    if (*dx)
      seed(operand.get(), *dx);
  }
  return success();
}

/// Sends the gradient of a convolution straight to the image, so that the gradient of its patches
/// never exists. Returns false if the operand is no convolution's window.
bool BackwardWalk::visitConvolution(ContractOp op, unsigned operand, Value dy) {
  auto window = op->getOperand(operand).getDefiningOp<WindowOp>();
  if (!window || inputs.contains(window))
    return false;
  Value dx = pullBackConvolution(builder, op, operand, dy);
  if (dx)
    seed(window.getInput(), dx);
  return dx != nullptr;
}

SmallVector<Value> BackwardWalk::termsOf(Value x) const {
  return llvm::to_vector(llvm::reverse(contributions.lookup(x)));
}

Value BackwardWalk::total(Value x) {
  auto &terms = contributions[x];
  while (terms.size() > 1) {
    Value earlier = terms.pop_back_val();
    terms.back() = builder.apply(Elementwise::Add, {earlier, terms.back()});
  }
  return terms.empty() ? Value() : terms.front();
}

void BackwardWalk::replaceScans() {
  for (auto [old, saving] : replacements) {
    old.replaceAllUsesWith(saving.getResults().take_front(old.getNumResults()));
    old.erase();
  }
  replacements.clear();
}

} // namespace voltaic::vt
