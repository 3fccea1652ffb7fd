// Decides which ops of a function share a kernel.
#pragma once

#include "compiler/ir/PlanOps.h"

#include <vector>

namespace voltaic::plan {

inline constexpr int kNone = -1;

/// An operand, seen through any broadcasts, transposes and reshapes of axes of size 1.
struct Read {
  mlir::Value source;
  /// For each axis of `source`, a loop of the reading node.
  vt::Loops loops;
  /// The node that must run first, if there is one.
  int producer = kNone;
  /// Whether `source` must come from memory, even where the loops match.
  bool fromMemory = false;
};

/// An op that computes, or a store: the demand that an operand exist in memory, views applied.
struct Node {
  mlir::Operation *op = nullptr;
  mlir::OpOperand *stored = nullptr;
  /// The node's loops are the axes of `shape`, then `summed`.
  llvm::SmallVector<int64_t, 4> shape;
  llvm::SmallVector<int64_t, 2> summed;
  /// One for each operand, in order.
  llvm::SmallVector<Read, 2> reads;

  int group = kNone;
  bool inTerm = false;
  /// For each of the node's loops, a loop of its group.
  vt::Loops groupLoops;

  /// `loops`, which are the node's, as loops of its group.
  vt::Loops toGroup(llvm::ArrayRef<int64_t> loops) const;
  /// The loops of the group along which the node's own value runs.
  vt::Loops resultLoops() const;
  /// An `any`, which a group computes on the side.
  bool isFlag() const;
  /// A contraction or reduction: a group has at most one.
  bool isMain() const { return !summed.empty() || (op && llvm::isa<vt::ContractOp>(op)); }
};

struct Group {
  llvm::SmallVector<int64_t, 4> sizes;
  int main = kNone;
  /// In program order.
  std::vector<int> nodes;
};

struct Partition {
  /// In program order.
  std::vector<Node> nodes;
  /// A group that was merged into another has no nodes.
  std::vector<Group> groups;
};

Partition partition(mlir::func::FuncOp function);

} // namespace voltaic::plan
