// A group as a loop nest over memory: all that its kernel's shape depends on.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::cpu {

/// One tensor of a group. Distances are in elements.
struct Operand {
  vt::Access::Role role;
  mlir::Type element;
  bool isFlag = false;
  /// Whether one of the group's results takes its place in memory.
  bool isOverwritten = false;
  int64_t bytes = 0;
  /// For each loop; 0 where the tensor does not run along it.
  llvm::SmallVector<int64_t, 4> strides;
  int64_t innermostLoop = vt::kNoLoop;
  /// Whether whole vectors can be read and written past the end of the innermost loop.
  bool isPadded = false;
  /// Zero unless the innermost loop spans several panels, which then have the target's width.
  int64_t panelStride = 0;

  bool runsAlong(int64_t loop) const { return loop != vt::kNoLoop && strides[loop] != 0; }
};

struct Nest {
  explicit Nest(vt::GroupOp group);

  /// The parallel loops, then the summed ones. Neighbours that walk memory as one loop would are
  /// merged into the later, and leave a size of 1 behind.
  llvm::SmallVector<int64_t> sizes;
  int64_t parallelLoops;
  int64_t vectorLoop;
  /// The terms, the inputs and the results: the order of a kernel's arguments. The count of live
  /// rows, if there is one, is the last argument.
  llvm::SmallVector<Operand> operands;

  int64_t sizeOf(int64_t loop) const { return loop == vt::kNoLoop ? 1 : sizes[loop]; }
  llvm::ArrayRef<int64_t> summed() const { return llvm::ArrayRef(sizes).drop_front(parallelLoops); }
  int64_t termCount() const { return mlir::ShapedType::getNumElements(summed()); }
  bool vectorizesSum() const { return vectorLoop >= parallelLoops; }
};

} // namespace voltaic::cpu
