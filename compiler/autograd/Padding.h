// Shows that padding a short batch is harmless, or finds the op at which it may not be.
#pragma once

#include "compiler/analysis/Interactions.h"

#include <mlir/IR/OwningOpRef.h>

namespace voltaic::vt {

/// Whether this is the gradient of the loss, as opposed to a `grad` that the script takes.
bool isLossGradient(mlir::Operation *op);

/// Holds a copy of an entry with its gradients expanded, since a backward pass can lose or mix rows
/// where the forward pass does not.
class PaddingAnalysis {
public:
  explicit PaddingAnalysis(mlir::func::FuncOp entry);

  /// The op that mixes rows in the model, the loss, a metric or one of the script's own gradients.
  const std::optional<Cause> &forwardInteraction() const { return forward; }
  /// The forward interaction if there is one, or else the op that mixes rows in the gradient of the
  /// loss.
  const std::optional<Cause> &interaction() const { return forward ? forward : backward; }

  /// `fewer` is the same entry, traced for a smaller batch of at least two rows. If this finds
  /// nothing, then padding such a batch gives `fewer`'s bits in all results but the `ignored`.
  std::optional<Cause> findDifference(const PaddingAnalysis &fewer,
                                      llvm::ArrayRef<unsigned> ignored = {}) const;

  /// Whether stopping a sum at the live rows changes the order of the terms of one row. A program
  /// for one row has no such sums, so it would round differently.
  bool reordersTermsOfRow() const;

private:
  mlir::OwningOpRef<mlir::func::FuncOp> function;
  std::optional<BatchAnalysis> batch;
  std::optional<Cause> forward;
  std::optional<Cause> backward;
};

} // namespace voltaic::vt
