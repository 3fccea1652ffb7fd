// The ops of the `vt` dialect that planning adds. PlanOps.td defines their meaning.
#pragma once

#include "compiler/ir/DType.h"
#include "compiler/ir/Indices.h"
#include "compiler/ir/Ops.h"
#include "compiler/ir/Part.h"

namespace voltaic::vt {

/// The loop of each axis of a tensor.
using Loops = llvm::SmallVector<int64_t, 4>;
inline constexpr int64_t kNoLoop = -1;

/// The numerics contract fixes the type of every running sum, whatever its terms are stored as.
inline constexpr DType kAccumulatorType = DType::F32;
inline constexpr int64_t kAccumulatorBytes = schema::sizeOf(kAccumulatorType);
/// The outputs in one block of a sparse weight, which make whole panels on every target. With 16,
/// AVX-512 needs a load for each FMA, and Zen 5 reached only 70% of a dense kernel's rate.
inline constexpr int64_t kBlockOutputs = 32;

/// How a group reads or writes one tensor.
struct Access {
  enum class Role { Term, Input, Result };

  mlir::Value tensor;
  /// For each axis, its index as an expression of the loops.
  Indices indices;
  /// For each axis, the loop that runs over just that axis, if there is one.
  Loops loops;
  Role role = Role::Input;
  /// For a gather, the loops along which its ids vary.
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

/// Returns indices with which each axis follows its loop, or stays at 0 if it has none.
Indices indicesOf(llvm::ArrayRef<int64_t> loops, mlir::MLIRContext *context);
/// Inverts `indicesOf` for a tensor of `shape` and loops of `sizes`. Computed axes get `kNoLoop`.
Loops loopsOf(llvm::ArrayRef<mlir::AffineExpr> indices, llvm::ArrayRef<int64_t> shape,
              llvm::ArrayRef<int64_t> sizes);

} // namespace voltaic::vt

#include "vt/PlanEnums.h.inc"
#define GET_OP_CLASSES
#include "vt/PlanOps.h.inc"
