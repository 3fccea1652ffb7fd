// The ops of the `vt` dialect that planning adds. PlanOps.td defines their meaning.
#pragma once

#include "compiler/ir/Indices.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/Part.h"

namespace voltaic::vt {

/// The loop of each axis of a tensor.
using Loops = llvm::SmallVector<int64_t, 4>;
inline constexpr int64_t kNoLoop = -1;

/// How a group reads or writes one tensor.
struct Access {
  enum class Role { Term, Input, Result };

  mlir::Value tensor;
  /// For each axis, its index as an expression of the loops.
  Indices indices;
  /// For each axis, the loop that runs over just that axis, if there is one.
  Loops loops;
  Role role = Role::Input;
  /// The loops along which the ids run, if an index is looked up.
  Loops lookupLoops = {};

  /// Whether the index along `axis` is anything but one loop or, for an axis of size 1, zero.
  bool isComputed(size_t axis) const {
    return loops[axis] == kNoLoop && !(shapeOf(tensor)[axis] == 1 && indices[axis] == 0);
  }
  bool isPlain() const {
    return llvm::none_of(llvm::seq(loops.size()), [&](size_t axis) { return isComputed(axis); });
  }
  bool runsAlong(int64_t loop) const {
    return loop != kNoLoop && llvm::any_of(indices, [&](mlir::AffineExpr index) {
             return index.isFunctionOfDim(loop) || llvm::is_contained(lookupLoops, loop);
           });
  }

  /// The axis that runs along `loop`, or -1.
  int64_t axisAlong(int64_t loop) const {
    const auto *found = llvm::find(loops, loop);
    return loop == kNoLoop || found == loops.end() ? -1 : found - loops.begin();
  }
};

mlir::ArrayAttr getLoopsAttr(mlir::Builder &builder, llvm::ArrayRef<Loops> loops);

/// Each axis follows its loop, or stays at 0.
Indices indicesOf(llvm::ArrayRef<int64_t> loops, mlir::MLIRContext *context);
/// The reverse, for a tensor of `shape` and loops of `sizes`. Computed axes get `kNoLoop`.
Loops loopsOf(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<int64_t> shape,
              llvm::ArrayRef<int64_t> sizes);

} // namespace voltaic::vt

#include "vt/PlanEnums.h.inc"
#define GET_OP_CLASSES
#include "vt/PlanOps.h.inc"
