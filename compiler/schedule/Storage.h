// Where each element of a tensor lies in memory, given the layout in its type.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

/// Every element takes this much; a bool is stored as an i32.
inline constexpr int64_t kElementBytes = 4;
inline constexpr int64_t kCacheLineBytes = 64;

/// All distances are in elements.
struct Storage {
  llvm::SmallVector<int64_t, 4> strides;
  /// The axis of stride 1, or -1 if the tensor has a single element.
  int64_t innermostAxis = -1;
  /// Zero for a dense tensor. Otherwise the innermost axis has stride 1 only within a panel.
  int64_t panelWidth = 0;
  int64_t panelStride = 0;
  /// Padding included, and rounded up to whole cache lines.
  int64_t bytes = 0;
};

Storage storageOf(mlir::RankedTensorType type);

/// The elements of a constant as they lie in memory.
llvm::SmallVector<int32_t> wordsOf(vt::ConstantOp constant);

/// The last axis longer than 1, or -1.
int64_t lastLongAxis(llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::schedule
