// Which of a function's arguments and results are state.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::plan {

/// The name of the state that `argument` is, or null for an input.
inline mlir::StringAttr stateOf(mlir::BlockArgument argument) {
  auto function = llvm::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return function.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), vt::kStateAttr);
}

/// The name of the state that an operand of `return` becomes, or null for an output.
inline mlir::StringAttr stateOf(mlir::OpOperand &returned) {
  auto function = llvm::cast<mlir::func::FuncOp>(returned.getOwner()->getParentOp());
  return function.getResultAttrOfType<mlir::StringAttr>(returned.getOperandNumber(),
                                                        vt::kStateAttr);
}

inline llvm::MutableArrayRef<mlir::OpOperand> returnedBy(mlir::func::FuncOp function) {
  return function.front().getTerminator()->getOpOperands();
}

/// The tensor whose memory `tensor` shares: a reshape moves nothing.
inline mlir::Value ownerOf(mlir::Value tensor) {
  while (auto reshape = tensor.getDefiningOp<vt::ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

inline int64_t flopsOf(mlir::func::FuncOp function) {
  int64_t flops = 0;
  for (vt::GroupOp group : function.getOps<vt::GroupOp>())
    flops += group.getFlops();
  return flops;
}

} // namespace voltaic::plan
