// How a function or the body of a scan receives its tensors and hands them on.
#pragma once

#include "compiler/ir/Entries.h"
#include "compiler/ir/Tables.h"
#include "compiler/ir/Tiles.h"

namespace voltaic::schedule {

using vt::returnedBy;

/// The name of the state that an argument of a function is, or null for a port.
inline mlir::StringAttr stateOf(mlir::BlockArgument argument) {
  return llvm::cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), vt::kStateAttr);
}

/// The name of the state that an operand of `return` replaces, or null for a port.
inline mlir::StringAttr stateOf(mlir::OpOperand &returned) {
  return llvm::cast<mlir::func::FuncOp>(returned.getOwner()->getParentOp())
      .getResultAttrOfType<mlir::StringAttr>(returned.getOperandNumber(), vt::kStateAttr);
}

/// A slot is memory that outlives a block, in a layout that the block may choose: a function's
/// state, or any operand or result of a scan. An argument and a result with one slot are updated in
/// place. A function's ports have a null slot, since they are the caller's and always dense.
using Slot = mlir::Attribute;

inline Slot slotOf(mlir::BlockArgument argument) {
  if (llvm::isa<vt::ScanOp>(argument.getOwner()->getParentOp()))
    return mlir::Builder(argument.getContext()).getIndexAttr(argument.getArgNumber());
  return stateOf(argument);
}

inline Slot slotOf(mlir::OpOperand &returned) {
  auto scan = llvm::dyn_cast<vt::ScanOp>(returned.getOwner()->getParentOp());
  if (!scan)
    return stateOf(returned);
  size_t index = returned.getOperandNumber();
  return mlir::Builder(scan).getIndexAttr(
      index < scan.getCarriedCount() ? index : scan.getNumOperands() + index);
}

/// The slot that the result of an op is written to, or null.
inline Slot slotTakenBy(mlir::Value result) {
  while (mlir::Value outside = vt::yieldedAs(result))
    result = outside;
  if (vt::GroupOp put = vt::putInto(result))
    result = put.getResult(0);
  for (mlir::OpOperand &use : result.getUses())
    if (llvm::isa<mlir::func::ReturnOp, vt::NextOp>(use.getOwner()))
      return slotOf(use);
  return {};
}

/// The value outside a scan that `tensor` captures, or null if it is not a capture.
inline mlir::Value capturedAs(mlir::Value tensor) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(tensor);
  auto scan = argument ? llvm::dyn_cast<vt::ScanOp>(argument.getOwner()->getParentOp()) : nullptr;
  bool isCapture =
      scan && argument.getArgNumber() >= scan.getCarriedCount() + scan.getSequences().size();
  return isCapture ? scan.getOperand(argument.getArgNumber()) : mlir::Value();
}

inline llvm::MutableArrayRef<mlir::OpOperand> returnedBy(mlir::Block &block) {
  return block.getTerminator()->getOpOperands();
}

/// The tensor whose memory `tensor` shares: a reshape moves nothing, a put changes its table in
/// place, and a scan carries its values in the place of their initial ones.
inline mlir::Value aliasRootOf(mlir::Value tensor) {
  if (auto reshape = tensor.getDefiningOp<vt::ReshapeOp>())
    return aliasRootOf(reshape.getInput());
  if (auto put = tensor.getDefiningOp<vt::GroupOp>(); put && put.getKind() == vt::GroupKind::Put)
    return put.getInputs().front();
  auto scan = tensor.getDefiningOp<vt::ScanOp>();
  unsigned index = scan ? llvm::cast<mlir::OpResult>(tensor).getResultNumber() : 0;
  return scan && index < scan.getCarriedCount() ? scan.getInitial()[index] : tensor;
}

inline vt::PlacementAttr placementOf(mlir::Operation *op) {
  return op->getAttrOfType<vt::PlacementAttr>(vt::kPlacementAttr);
}
/// Returns `vt::kElsewhere` for a tensor that has no memory of its own in the arena.
inline int64_t arenaOffsetOf(mlir::Value tensor) {
  auto result = llvm::dyn_cast<mlir::OpResult>(tensor);
  vt::PlacementAttr placement = result ? placementOf(result.getOwner()) : nullptr;
  return placement ? placement.getResults()[result.getResultNumber()] : vt::kElsewhere;
}

/// The size of a tensor, without the padding and the scales that a back end may add.
inline int64_t tensorBytesOf(mlir::Value tensor) {
  return vt::blocksOf(tensor) ? vt::typeOf(tensor).getNumElements()
                              : vt::denseBytesOf(tensor.getType());
}

/// The operations that are really done, which leaves out those that a band hides.
inline int64_t flopsOf(vt::GroupOp group) {
  return std::llround(static_cast<double>(group.getFlops()) * vt::visibleShareOf(group));
}

inline int64_t flopsOf(mlir::Block &block) {
  int64_t flops = 0;
  for (vt::GroupOp group : block.getOps<vt::GroupOp>())
    flops += flopsOf(group);
  for (vt::RegionOp region : block.getOps<vt::RegionOp>())
    flops += flopsOf(region.getBody().front());
  for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
    flops += scan.getLengthAttr().getInt() * flopsOf(scan.getBody().front());
  return flops;
}

inline int64_t flopsOf(mlir::func::FuncOp function) { return flopsOf(function.front()); }

} // namespace voltaic::schedule
