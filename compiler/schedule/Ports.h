// Which of a block's arguments and results are state: tensors that stay where they are between
// calls, in a layout of the block's choosing. To a scan's body, all of them are.
#pragma once

#include "compiler/ir/Entries.h"
#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

using vt::returnedBy;

/// A carried value has one name as an argument and as a result.
inline mlir::StringAttr nameInScan(vt::ScanOp scan, unsigned index, llvm::StringRef side) {
  return mlir::StringAttr::get(
      scan.getContext(), (index < scan.getCarriedCount() ? "carried" : side) + llvm::Twine(index));
}

/// The name of the state that `argument` is, or null for an input.
inline mlir::StringAttr stateOf(mlir::BlockArgument argument) {
  mlir::Operation *owner = argument.getOwner()->getParentOp();
  if (auto scan = llvm::dyn_cast<vt::ScanOp>(owner))
    return nameInScan(scan, argument.getArgNumber(), "argument");
  return llvm::cast<mlir::func::FuncOp>(owner).getArgAttrOfType<mlir::StringAttr>(
      argument.getArgNumber(), vt::kStateAttr);
}

/// The name of the state that an operand of the terminator becomes, or null for an output.
inline mlir::StringAttr stateOf(mlir::OpOperand &returned) {
  mlir::Operation *owner = returned.getOwner()->getParentOp();
  if (auto scan = llvm::dyn_cast<vt::ScanOp>(owner))
    return nameInScan(scan, returned.getOperandNumber(), "output");
  return llvm::cast<mlir::func::FuncOp>(owner).getResultAttrOfType<mlir::StringAttr>(
      returned.getOperandNumber(), vt::kStateAttr);
}

inline llvm::MutableArrayRef<mlir::OpOperand> returnedBy(mlir::Block &block) {
  return block.getTerminator()->getOpOperands();
}

/// The tensor whose memory `tensor` shares: a reshape moves nothing, and a scan carries its values
/// in the place of their initial ones.
inline mlir::Value ownerOf(mlir::Value tensor) {
  if (auto reshape = tensor.getDefiningOp<vt::ReshapeOp>())
    return ownerOf(reshape.getInput());
  auto scan = tensor.getDefiningOp<vt::ScanOp>();
  unsigned index = scan ? llvm::cast<mlir::OpResult>(tensor).getResultNumber() : 0;
  return scan && index < scan.getCarriedCount() ? scan.getInitial()[index] : tensor;
}

inline int64_t flopsOf(mlir::Block &block) {
  int64_t flops = 0;
  for (vt::GroupOp group : block.getOps<vt::GroupOp>())
    flops += group.getFlops();
  for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
    flops += scan.getLengthAttr().getInt() * flopsOf(scan.getBody().front());
  return flops;
}

inline int64_t flopsOf(mlir::func::FuncOp function) { return flopsOf(function.front()); }

} // namespace voltaic::schedule
