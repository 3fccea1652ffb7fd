// The part of a training step that leads from the gradients of a table's lookups to its new state.
//
// It is made of ops that treat each row alone. A row that no lookup names is *idle*: its gradient
// is +0. If the update provably leaves idle rows as they are, a step need only compute the others.
#pragma once

#include "compiler/ir/Ops.h"
#include "compiler/math/Enclosure.h"

#include <llvm/ADT/MapVector.h>

namespace voltaic::schedule {

struct TableUpdate {
  /// Collects all that is connected to `gradient` through ops that keep the rows apart.
  explicit TableUpdate(vt::ScatterAddOp gradient);

  int64_t rows;
  /// The tensors that have a row for each of the table's, in program order. Besides results of
  /// ops on such tensors, they are scatter-adds, states, splats and broadcast scalars.
  llvm::SmallVector<mlir::Value> tensors;
  llvm::SmallVector<vt::ScatterAddOp> scatters;
  /// The flags and sums over whole tensors, in program order.
  llvm::SmallVector<vt::ReduceOp> totals;
  /// The operands of `return` that it gives, by the old value of their state.
  llvm::MapVector<mlir::Value, mlir::OpOperand *> results;
  /// Unless it is empty, it says in words why the rows cannot be taken apart.
  std::string obstacle;
};

/// The scalar that `tensor` repeats, or null if it is not a broadcast of one.
mlir::Value repeatedScalarOf(mlir::Value tensor);

struct IdleProof {
  /// What the proof assumes of scalars that are known only at run time, such as the rate. Each is
  /// finite and of one sign, and some are also normal.
  llvm::MapVector<mlir::Value, reference::Enclosure> assumptions;
  /// Unless it is empty, there is no proof, and it says why in words.
  std::string obstacle;
};

/// Proves that idle rows keep their bits, raise no flag and add nothing to any sum. It takes for
/// granted that the state is finite, since the step's guards stop a run where it is not.
IdleProof proveIdleRowsStay(const TableUpdate &update);

} // namespace voltaic::schedule
