// The ops of the `vt` dialect that planning adds. PlanOps.td defines their meaning.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::vt {

/// The loop of each axis of a tensor.
using Loops = llvm::SmallVector<int64_t, 4>;
inline constexpr int64_t kNoLoop = -1;

/// How a group reads or writes one tensor.
struct Access {
  enum class Role { Term, Input, Result };

  mlir::Value tensor;
  llvm::ArrayRef<int64_t> loops;
  Role role;

  /// The axis that runs along `loop`, or -1.
  int64_t axisAlong(int64_t loop) const {
    const auto *found = llvm::find(loops, loop);
    return loop == kNoLoop || found == loops.end() ? -1 : found - loops.begin();
  }
};

mlir::ArrayAttr getLoopsAttr(mlir::Builder &builder, llvm::ArrayRef<Loops> loops);

} // namespace voltaic::vt

#include "vt/PlanEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "vt/PlanAttrs.h.inc"
#define GET_OP_CLASSES
#include "vt/PlanOps.h.inc"
