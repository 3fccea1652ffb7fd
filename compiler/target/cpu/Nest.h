// A group as a loop nest over memory: all that its kernel's shape depends on.
#pragma once

#include "compiler/schedule/Motion.h"

namespace voltaic::cpu {

/// An axis whose index no strides can express, or that may be out of range.
struct ComputedAxis {
  mlir::AffineExpr index;
  int64_t size;
  int64_t stride;
  /// Zero unless the axis spans several panels.
  int64_t panelStride;
  bool isInnermost;
  bool mayLeave;
};

/// One tensor of a group. Distances are in elements.
struct Operand {
  vt::Access::Role role;
  mlir::Type element;
  bool isFlag = false;
  /// Whether one of the group's results takes its place in memory.
  bool isOverwritten = false;
  int64_t bytes = 0;
  /// An element lies at `start`, plus each loop's index times its stride, plus the computed axes.
  int64_t start = 0;
  llvm::SmallVector<int64_t, 4> strides;
  llvm::SmallVector<ComputedAxis, 0> computed;
  /// A bit for each loop on which the element depends.
  uint64_t loopsUsed = 0;
  /// Along the vector loop, in the layout that the tensor has.
  schedule::Motion::Kind motion = schedule::Motion::Still;
  /// The operand from which the symbols in `computed` count.
  size_t firstOfRegion = 0;
  int64_t innermostLoop = vt::kNoLoop;
  /// Whether whole vectors can be read and written past the end of the innermost loop.
  bool isPadded = false;
  /// Zero unless the innermost loop spans several panels, which then have the target's width.
  int64_t panelStride = 0;

  bool runsAlong(int64_t loop) const { return loop != vt::kNoLoop && (loopsUsed >> loop & 1); }
};

struct Nest {
  Nest(vt::GroupOp group, int64_t lanes);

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
  /// The size of the last summed loop that is longer than 1.
  int64_t runLength() const;
  bool vectorizesSum() const { return vectorLoop >= parallelLoops; }
};

} // namespace voltaic::cpu
