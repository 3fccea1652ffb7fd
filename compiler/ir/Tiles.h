// What a `vt.region` means for the ops and tensors inside it. PlanOps.td defines the op.
#pragma once

#include "compiler/ir/PlanOps.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::vt {

/// A tile's range of visible columns is rounded outward to a multiple of this. It keeps each term
/// in its lane, and each panel whole.
inline constexpr int64_t kBandGrain = kSumLanes;

/// The region whose body holds `op` directly, or null.
inline RegionOp regionOf(mlir::Operation *op) {
  return llvm::dyn_cast<RegionOp>(op->getParentOp());
}
/// The outermost parallel region around `op`, whose kernel it is part of, or null.
RegionOp kernelRegionOf(mlir::Operation *op);
/// The op's own loop for each loop of its region. It is empty outside a region.
llvm::ArrayRef<int64_t> alongOf(mlir::Operation *op);

/// The tensors that `op` reads. For a region, they are those that its body takes from outside.
llvm::SmallSetVector<mlir::Value, 8> tensorsReadBy(mlir::Operation *op);
/// The result as which a region yields `tensor`, or null. The two share their memory.
mlir::Value yieldedAs(mlir::Value tensor);
/// The result of a group or a scan that `tensor` is, looking into the regions that yield it.
mlir::Value producedAs(mlir::Value tensor);
bool isFlag(mlir::Value tensor);
/// The tensor of which `tensor` is a reshape, or else itself.
mlir::Value withoutReshapes(mlir::Value tensor);
/// The value that owns the memory of `tensor`, looking through reshapes and out of regions.
mlir::Value storageRootOf(mlir::Value tensor);

/// For the result of an op in a region, its axis along each loop of that region, or -1.
Loops axesAlong(mlir::Value tensor);
/// The type whose storage `tensor` has. That is the type of one tile if it stays inside a region.
mlir::RankedTensorType storedTypeOf(mlir::Value tensor);

/// The number of tiles that cover loops of `sizes`.
int64_t countTiles(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> tile);
/// The sizes of the group's loops in a whole tile of its region. Outside one, they are its own.
llvm::SmallVector<int64_t> tileSizesOf(GroupOp group);
/// Whether the group's region cuts one of its summed loops.
bool isCarried(GroupOp group);
/// Whether some tile of a carried sum ends inside a chain, which the next tile then continues.
bool leavesChainsOpen(GroupOp group);
/// Whether that would be so if a tile had `tileSizes` of the group's loops.
bool leavesChainsOpen(GroupOp group, llvm::ArrayRef<int64_t> tileSizes);

/// The innermost region around `op` that has a band, or null.
RegionOp bandedRegionOf(mlir::Operation *op);
/// The loop of the group that a band narrows, or `kNoLoop`.
int64_t bandedLoopOf(GroupOp group);
/// The share of the group's points that run, which is below 1 if a band hides some.
double visibleShareOf(GroupOp group);

} // namespace voltaic::vt
