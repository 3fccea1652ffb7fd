// The tape of a script, which adds source spans, limits and the facts that its messages need.
#pragma once

#include "compiler/frontend/Value.h"

#include <llvm/ADT/UniqueVector.h>

#include <map>

namespace voltaic::frontend {

/// What the library's losses and metrics have said about tensors on the tape.
struct LossNotes {
  /// Whether the batch and the bucket have their full sizes, so an axis of size 1 is the model's.
  bool hasFullSizes = false;
  /// True once the loss is complete.
  bool isInMetrics = false;
  /// The loss that reads each tensor. It is empty where losses of several kinds do.
  llvm::DenseMap<mlir::Value, std::string> losses;
  /// For the failures of a check of values, the result that the checked values go into.
  llvm::DenseMap<mlir::Value, mlir::Value> checkedResults;
};

class Tape : public step::Tape, private mlir::OpBuilder::Listener {
public:
  explicit Tape(mlir::MLIRContext &context) : step::Tape(context) { builder_.setListener(this); }

  /// The user's innermost line, to which new ops and errors are attributed.
  lang::Span here;
  LossNotes notes;

  /// Throws once the graph has grown past its limit.
  vt::GraphBuilder &builder() override;
  mlir::Location location() override;
  mlir::Value placeholder(llvm::ArrayRef<int64_t> shape, mlir::Type element) override;
  [[noreturn]] void fail(const step::Error &error) const override;

  /// The user's line that made `op`.
  lang::Span spanOf(mlir::Operation *op) const { return spans_.lookup(op->getLoc()); }
  int64_t opCount() const { return opCount_; }
  /// Restarts the count of ops that `kMaxGraphOps` limits.
  void startGraph() { graphStart_ = opCount_; }

  Persistent &addPersistent(vt::StateKind kind, mlir::Value initial, vt::Key key);
  /// Null unless `value` is the stored value of a `param` or a `state`.
  Persistent *findPersistent(mlir::Value value) const {
    return static_cast<Persistent *>(findVariable(value));
  }
  /// Numbers the tensors that are drawn under one name and shape, in the order of their first draw.
  int64_t numberAmongNamesakes(const std::string &name, const Persistent &tensor) {
    return namesakes_[{name, vt::Shape(vt::shapeOf(tensor.stored))}].insert(&tensor) - 1;
  }

  /// What some tensors are computed from.
  struct Origins {
    llvm::SetVector<Persistent *> persistents;
    /// The lines of the draws that were made outside any step or initial value.
    std::vector<lang::Span> scriptDraws;
    /// Whether they need any placeholder but those of weights, state and `key()`.
    bool needMore = false;
  };
  Origins originsOf(llvm::ArrayRef<mlir::Value> tensors) const;
  void noteScriptDraw(vt::Key key) { scriptDraws_[key.word0] = here; }

private:
  void notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) override;

  /// The span that the builder's location was made from.
  lang::Span located_;
  int64_t opCount_ = 0;
  int64_t graphStart_ = 0;
  llvm::DenseMap<mlir::Value, lang::Span> scriptDraws_;
  llvm::DenseMap<mlir::Location, lang::Span> spans_;
  std::map<std::pair<std::string, vt::Shape>, llvm::UniqueVector<const Persistent *>> namesakes_;
};

/// Throws unless a tensor may have this shape.
void checkShape(llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::frontend
