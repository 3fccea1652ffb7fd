// Where each element of a tensor lies in memory, given the layout in its type.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

inline constexpr int64_t kCacheLineBytes = 64;

/// How a CPU stores a tensor in blocks. Its elements are words of 32 bits, and a block is its
/// scale, the start of its integer sums, and then its terms. The blocks of one chain of all the
/// lines follow each other, and those of a panel's lines are interleaved word by word.
struct BlockFormat {
  /// The terms that are rotated together.
  static constexpr int64_t kRunLength = 16;
  static constexpr int64_t kTermsInWord = 4;
  static constexpr int64_t kWordsInRun = kRunLength / kTermsInWord;

  /// These three are the distances of words from the beginning of their block.
  static constexpr int64_t kScale = 0;
  int64_t start() const { return wordStride; }
  int64_t word(int64_t number) const {
    return std::max(2 * wordStride, kWordsInRun) + number * wordStride;
  }

  bool operator==(const BlockFormat &) const = default;

  /// The width of a panel, 1 without panels, and 0 for a tensor that is not in blocks.
  int64_t wordStride = 0;
  /// The size of one block, or of those of a panel.
  int64_t size = 0;
  /// The distance between the blocks of one line.
  int64_t chainStride = 0;
};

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
  /// In blocks, `strides` lead to the first block of a line. These count the terms along each axis.
  llvm::SmallVector<int64_t, 4> termStrides;
  BlockFormat format;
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
