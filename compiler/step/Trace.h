// The side effects of model code, which the entry around it turns into results.
#pragma once

#include "compiler/step/Tape.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::step {

/// What one pass through a model, its loss and its optimizer has done besides computing tensors.
struct Trace {
  /// An f32 scalar that is logged as a metric: the mean of the `count` values given that name.
  struct Record {
    std::string name;
    mlir::Value mean;
    int64_t count = 1;
  };
  /// A condition that stops the run. For `BadIndex`, `failures` is true where it fails. For
  /// `BadValue` it is above 0 there, and replaces `schema::kValueMark` in the message.
  struct Check {
    Role role;
    std::string message;
    mlir::Value failures;
  };
  /// A comparison or a remainder of plain numbers. `margin` is the difference of the two sides, or
  /// the dividend, so two traces show whether the outcome depends on the size of the batch.
  struct Decision {
    mlir::Location place;
    double margin;
  };
  /// The call of an optimizer for one parameter.
  struct Update {
    /// All the parameters of the phase.
    llvm::ArrayRef<NamedVariable> parameters;
    /// The tensors that the gradient of the phase's loss reaches.
    const llvm::DenseSet<mlir::Value> *reached = nullptr;
    std::vector<Variable *> state = {};
    size_t normsTaken = 0;
  };
  /// A norm over all parameters. `result` is a placeholder until each has given its operand.
  struct GlobalNorm {
    mlir::Value result;
    std::vector<mlir::Value> operands = {};
  };

  /// `value` must have the variable's type.
  void assign(vt::GraphBuilder &b, Variable &variable, mlir::Value value);
  void undoAssignments();
  void record(vt::GraphBuilder &b, const std::string &name, mlir::Value scalar);
  /// Within an update: the norm of `x` together with what the same call gets for other parameters.
  mlir::Value globalNorm(Tape &tape, mlir::Value x);

  bool training = false;
  llvm::SetVector<Variable *> assigned = {};
  std::vector<Record> records = {};
  std::vector<Check> checks = {};
  std::vector<Decision> decisions = {};
  /// Present while an optimizer runs.
  std::optional<Update> update = {};
  std::vector<GlobalNorm> norms = {};
};

} // namespace voltaic::step
