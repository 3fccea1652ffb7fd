// An op as a nest of loops, with the element of each operand and of the result that a point of the
// nest touches. Every analysis of how an axis passes through an op is derived from this.
//
// An axis or a loop has `count` slices, such as the rows of a batch, if its size is a multiple of
// `count`. A slice is longer than one index where a reshape has merged later axes into the axis.
#pragma once

#include "compiler/ir/Indices.h"

#include <mlir/IR/Value.h>

namespace voltaic::vt {

/// Stands in place of an axis for a tensor that every slice of a loop reads alike.
inline constexpr int64_t kInvariant = -1;

struct IndexMap {
  mlir::Value tensor;
  /// The shape that `indices` address. If it is not the tensor's own, then the tensor is read as
  /// if it had been reshaped to it.
  Shape shape;
  /// An expression of the loops for each axis of `shape`. A symbol is an index that comes from
  /// data. An index that is out of bounds touches nothing.
  Indices indices;

  bool isReshaped() const;
};

/// How closely an index has to follow a loop.
enum class Match : uint8_t {
  /// The index is the loop itself, and the axis is as long as the loop.
  Exact,
  /// The index may also shift, stride or repeat, but each slice stays within its own slice.
  BySlice,
};

struct IterationSpace {
  /// Has a loop for each axis of the op's result, and then one for each of `reducedSizes`. Axis `i`
  /// of every tensor follows loop `i` until the op says otherwise.
  explicit IterationSpace(mlir::Operation *op, llvm::ArrayRef<int64_t> reducedSizes = {});
  /// Makes axis `i` of that operand follow `loops[i]`.
  void setLoops(unsigned operand, llvm::ArrayRef<int64_t> loops);

  llvm::ArrayRef<int64_t> reducedSizes() const {
    return llvm::ArrayRef(sizes).drop_front(parallelLoops);
  }

  /// The loop that `axis` of the map's tensor matches exactly, if there is one.
  std::optional<int64_t> loopOf(const IndexMap &map, int64_t axis, int64_t count) const;
  /// The axis of the map's tensor whose slice `i` is all that slice `i` of `loop` touches, or
  /// `kInvariant`. Nothing if the slices are mixed.
  std::optional<int64_t> axisOf(const IndexMap &map, int64_t loop, int64_t count,
                                Match match) const;
  /// For each operand, the axis that holds the same slices as `axis` of the result, or
  /// `kInvariant`. Nothing unless each slice of the result is the same function of those slices.
  std::optional<Shape> operandAxes(int64_t axis, int64_t count, Match match) const;

  Shape sizes;
  /// The number of leading loops that index the result. The others are reduced.
  int64_t parallelLoops;
  /// The loops whose index enters the result other than through an operand, as that of an iota.
  Shape positionalLoops;
  llvm::SmallVector<IndexMap, 2> operands;
  IndexMap result;
};

} // namespace voltaic::vt
