// Where tensor operations are recorded.
//
// One block holds every op that a script makes, whether in a model's initialisers or in a training
// step. Its arguments are placeholders for what is known only at run time. An entry point is made
// by copying out the ops that its results need.
#pragma once

#include "compiler/frontend/Value.h"
#include "compiler/ir/Entries.h"

#include <llvm/ADT/SetVector.h>

#include <deque>
#include <map>

namespace voltaic::frontend {

using schema::EntryKey;
using schema::EntryKind;
using schema::Role;

/// An argument or result of an entry point: a tensor on the tape, and what it stands for.
struct Port {
  mlir::Value value;
  /// Absent for persistent state.
  std::optional<Role> role;
  std::string name = {};
};

/// What the library's losses and metrics have said about tensors on the tape.
struct LossNotes {
  /// Whether the batch and the bucket have their full sizes, so that an axis of size 1 is no
  /// chance.
  bool hasFullSizes = false;
  /// True once the loss is complete.
  bool isInMetrics = false;
  /// The loss that reads each tensor. It is empty where losses of several kinds do.
  llvm::DenseMap<mlir::Value, std::string> losses;
  /// For a check of values, the result that they are needed for.
  llvm::DenseMap<mlir::Value, mlir::Value> checkedResults;
};

class Tape : private mlir::OpBuilder::Listener {
public:
  explicit Tape(mlir::MLIRContext &context);

  /// The user's innermost line: the place of new ops, and of errors.
  lang::Span here;
  LossNotes notes;

  /// Throws once the graph has grown past its limit.
  vt::GraphBuilder &builder();
  mlir::Location location();
  /// The user's line that made `op`.
  lang::Span spanOf(mlir::Operation *op) const { return spans_.lookup(op->getLoc()); }
  int64_t opCount() const { return opCount_; }
  /// The size limit counts from here.
  void startGraph() { graphStart_ = opCount_; }

  mlir::Value placeholder(llvm::ArrayRef<int64_t> shape, mlir::Type element);
  mlir::Value intPlaceholder() { return placeholder({}, builder_.getI32Type()); }
  /// The key that an entry point receives.
  vt::Key key() const { return key_; }
  /// An independent key for each `site`.
  vt::Key deriveKey(vt::Key key, std::string_view site);

  Persistent &addPersistent(vt::StateKind kind, mlir::Value initial, vt::Key key);
  /// Null unless `value` is the stored value of a `param` or a `state`.
  Persistent *findPersistent(mlir::Value value) const { return byValue_.lookup(value); }
  /// Numbers the tensors that are drawn under one name and shape, in the order of their first draw.
  int64_t numberAmongNamesakes(const std::string &name, const Persistent &tensor) {
    auto &drawn = namesakes_[{name, vt::Shape(vt::shapeOf(tensor.stored))}];
    if (!llvm::is_contained(drawn, &tensor))
      drawn.push_back(&tensor);
    return llvm::find(drawn, &tensor) - drawn.begin();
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

  /// Placeholders that stand for other values on the tape, which may have been made after them.
  using Substitutions = llvm::DenseMap<mlir::Value, mlir::Value>;
  /// Adds a function to `module`. Throws if a result needs a placeholder that is not an input.
  void emitEntry(mlir::ModuleOp module, const EntryKey &key, llvm::ArrayRef<Port> inputs,
                 llvm::ArrayRef<Port> outputs, const Substitutions &substitutions);

private:
  void notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) override {
    ++opCount_;
    spans_.try_emplace(op->getLoc(), located_);
  }

  mlir::Block block_;
  vt::GraphBuilder builder_;
  lang::Span located_;
  int64_t opCount_ = 0;
  int64_t graphStart_ = 0;
  vt::Key key_;
  std::deque<Persistent> persistents_;
  llvm::DenseMap<mlir::Value, Persistent *> byValue_;
  llvm::DenseMap<mlir::Value, lang::Span> scriptDraws_;
  llvm::DenseMap<mlir::Location, lang::Span> spans_;
  std::map<std::pair<std::string, vt::Shape>, std::vector<const Persistent *>> namesakes_;
};

/// Throws unless a tensor may have this shape.
void checkShape(llvm::ArrayRef<int64_t> shape);

} // namespace voltaic::frontend
