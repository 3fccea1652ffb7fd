// Where each element of a tensor lies in memory, given the layout in its type.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

inline constexpr int64_t kCacheLineBytes = 64;

/// The layout of one tensor. All distances are in elements.
struct Storage {
  llvm::SmallVector<int64_t, 4> strides;
  /// The axis of stride 1, or -1 if the tensor has a single element.
  int64_t innermostAxis = -1;
  /// Zero for a dense tensor. In panels, the innermost axis has stride 1 only within each.
  int64_t panelWidth = 0;
  int64_t panelStride = 0;
  /// The size with its padding, rounded up to whole cache lines.
  int64_t bytes = 0;
};

Storage storageOf(mlir::RankedTensorType type);

inline int64_t elementBytesOf(mlir::Value tensor) { return schema::sizeOf(vt::dtypeOf(tensor)); }

/// The bytes of a constant as it lies in memory.
std::vector<char> contentsOf(vt::ConstantOp constant);

/// Visits `start` plus each index times its stride, for all indices of `sizes` in row-major order.
void forEachOffset(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides, int64_t start,
                   llvm::function_ref<void(int64_t)> visit);

/// The last axis longer than 1, or -1.
int64_t lastNonUnitAxis(llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::schedule
