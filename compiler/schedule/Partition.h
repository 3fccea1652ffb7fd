// Decides which ops of a function share a kernel, on a graph whose nodes are the ops that compute.
#pragma once

#include "compiler/ir/PlanOps.h"

#include <vector>

namespace voltaic::schedule {

inline constexpr int kNone = -1;

struct Read {
  mlir::Value source;
  /// For each axis of `source`, an expression of the reading node's loops. The symbol in the
  /// second read of a gather is the value of its first.
  vt::Indices indices;
  /// For each axis of `source`, the loop that runs over just that axis, if there is one.
  vt::Loops loops;
  /// The node that must run first, if there is one.
  int producer = kNone;
  /// Whether `source` must come from memory, even where the loops match.
  bool fromMemory = false;
};

/// A node is an op that computes, or a store, which requires an operand to exist in memory.
struct Node {
  mlir::Operation *op = nullptr;
  mlir::OpOperand *stored = nullptr;
  /// The node's loops are the axes of `shape`, then `summed`.
  llvm::SmallVector<int64_t, 4> shape;
  llvm::SmallVector<int64_t, 2> summed;
  llvm::SmallVector<Read, 2> reads;

  int group = kNone;
  bool inPrologue = false;
  /// For each of the node's loops, a loop of its group.
  vt::Loops groupLoops;

  /// Translates loops of the node into loops of its group.
  vt::Loops toGroup(llvm::ArrayRef<int64_t> loops) const;
  /// The loops of the group along which the node's own value runs.
  vt::Loops resultLoops() const;
  /// Whether the node is an `any` reduction, which a group computes beside its main op.
  bool isFlag() const;
  /// Whether the node is a contraction or a scatter, whose two operands must be in memory.
  bool hasFactors() const {
    return llvm::isa_and_present<vt::ContractOp, vt::ScatterAddOp, vt::SegmentSumOp>(op);
  }
  bool quantizes() const { return llvm::isa_and_present<vt::QuantizeOp>(op); }
  /// Whether the node is a sum or a maximum, of which a group has at most one.
  bool isMain() const { return !summed.empty() || hasFactors(); }
};

/// Returns the nodes in program order, and adds a `vt.copy` wherever a view has to exist in memory.
std::vector<Node> collectNodes(mlir::Block &block);

struct Group {
  llvm::SmallVector<int64_t, 4> sizes;
  int main = kNone;
  /// A group that quantizes has no main op.
  bool quantizes = false;
  /// The indices of its nodes, in program order.
  std::vector<int> nodes;
};

struct Partition {
  std::vector<Node> nodes;
  /// A group that was merged into another has no nodes.
  std::vector<Group> groups;
};

Partition partition(mlir::Block &block);

} // namespace voltaic::schedule
