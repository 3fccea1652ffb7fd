// How a kernel's loops address a tensor. The CPU and the GPU share this analysis.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

/// Where the elements lie that the lanes of one vector read.
enum class AccessPattern {
  /// All lanes read one element.
  Broadcast,
  /// The lanes read neighbours, starting at a multiple of the lane count and so within one panel.
  Aligned,
  /// The lanes read neighbours along the last axis, starting anywhere. This needs a dense tensor.
  Unaligned,
  /// Each lane has to be fetched separately.
  Gather,
};

struct VectorAccess {
  AccessPattern pattern = AccessPattern::Broadcast;
  /// The axis along which the lanes read neighbours, if they do.
  int64_t axis = -1;
};

/// Classifies vectors of `lanes` along `loop`, assuming the layout that would suit them best.
VectorAccess vectorAccessOf(const vt::Access &access, int64_t loop, int64_t lanes);

/// An axis whose index no strides can express, or that may be out of bounds.
struct ComputedAxis {
  mlir::AffineExpr index;
  int64_t size;
  int64_t stride;
  /// The distance between panels, or zero unless the axis spans several.
  int64_t panelStride;
  bool isInnermost;
  bool mayBeOutOfBounds;
};

/// An element lies at `start`, plus each loop's index times its stride, plus the computed axes.
/// All distances are in elements.
struct Addressing {
  Addressing() = default;
  Addressing(const vt::Access &access, llvm::ArrayRef<int64_t> loopSizes);

  int64_t start = 0;
  llvm::SmallVector<int64_t, 8> strides;
  llvm::SmallVector<ComputedAxis, 0> computed;
  /// The loop that runs over just the innermost axis, if there is one.
  int64_t innermostLoop = vt::kNoLoop;
  /// Whether whole vectors can be read and written past the end of the innermost loop.
  bool isPadded = false;
  /// The distance between panels, or zero unless the innermost loop spans several.
  int64_t panelStride = 0;
};

} // namespace voltaic::schedule
