#include "compiler/step/Dependence.h"

namespace voltaic::step {
namespace {

/// The tensors to which `x` passes its gradient.
llvm::SmallVector<mlir::Value> gradientSuccessors(mlir::Value x) {
  if (auto argument = llvm::dyn_cast<mlir::BlockArgument>(x)) {
    auto scan = llvm::dyn_cast_if_present<vt::ScanOp>(argument.getOwner()->getParentOp());
    const unsigned index = argument.getArgNumber();
    if (!scan)
      return {};
    if (index < scan.getCarriedCount())
      return {scan.getOperand(index), scan.getYield()->getOperand(index)};
    return {scan.getOperand(index)};
  }
  mlir::Operation *op = x.getDefiningOp();
  if (auto scan = llvm::dyn_cast<vt::ScanOp>(op))
    return {scan.getYield()->getOperand(llvm::cast<mlir::OpResult>(x).getResultNumber())};
  if (auto grad = llvm::dyn_cast<vt::GradOp>(op))
    return {grad.getOutput(), grad.getSeed()};
  if (auto replaced = llvm::dyn_cast<vt::WithGradientOfOp>(op))
    return {replaced.getRhs()};
  if (llvm::isa<vt::StopGradientOp, vt::FloorOp>(op))
    return {};
  return op->getOperands();
}

} // namespace

llvm::SetVector<mlir::Value> ancestorsOf(mlir::ValueRange tensors,
                                         llvm::function_ref<bool(mlir::Operation *)> stopsAt) {
  llvm::SetVector<mlir::Value> found(tensors.begin(), tensors.end());
  for (size_t next = 0; next < found.size(); ++next)
    if (mlir::Operation *op = found[next].getDefiningOp(); op && !(stopsAt && stopsAt(op)))
      found.insert_range(op->getOperands());
  return found;
}

llvm::DenseSet<mlir::Value> reachedByGradient(mlir::Value output) {
  llvm::DenseSet<mlir::Value> reached;
  for (llvm::SmallVector<mlir::Value> pending{output}; !pending.empty();)
    if (mlir::Value x = pending.pop_back_val();
        vt::elementOf(x).isF32() && reached.insert(x).second)
      llvm::append_range(pending, gradientSuccessors(x));
  return reached;
}

} // namespace voltaic::step
