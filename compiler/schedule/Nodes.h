// A block as fusion sees it: the ops that compute, each reading through the views before it.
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

/// An op that computes, or a store: the demand that an operand exist in memory, views applied.
struct Node {
  mlir::Operation *op = nullptr;
  mlir::OpOperand *stored = nullptr;
  /// The node's loops are the axes of `shape`, then `summed`.
  llvm::SmallVector<int64_t, 4> shape;
  llvm::SmallVector<int64_t, 2> summed;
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
  /// A contraction or scatter, which takes its two operands from memory as they are.
  bool hasFactors() const { return llvm::isa_and_present<vt::ContractOp, vt::ScatterAddOp>(op); }
  /// A sum or a maximum: a group has at most one.
  bool isMain() const { return !summed.empty() || hasFactors(); }
};

/// In program order. Adds a `vt.copy` wherever a view has to exist in memory.
std::vector<Node> collectNodes(mlir::Block &block);

} // namespace voltaic::schedule
