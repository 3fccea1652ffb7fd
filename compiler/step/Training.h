// The description of a training from which the builder makes the train and evaluate entries.
#pragma once

#include "compiler/step/Entry.h"

#include <llvm/ADT/StringSet.h>

#include <functional>

namespace voltaic::step {

class Measures;

struct Batch {
  llvm::SmallVector<mlir::Value> inputs;
  mlir::Value target;
};

/// What an optimizer is told about one parameter.
struct UpdateRequest {
  const NamedVariable &parameter;
  mlir::Value gradient, rate, step;
};

/// One loss, and the update that follows from its gradient. The phases of a step run in order on
/// the same batch. Callbacks read a variable's `current`, which holds the earlier phases' updates.
struct Phase {
  /// If not empty, it prefixes the phase's metrics and optimizer state, as in `critic.loss`.
  std::string name;
  /// Runs the model, and gives `Measures` one loss and any metrics. Evaluation calls it too.
  std::function<void(Entry &, const Batch &, Measures &)> objective;
  std::vector<NamedVariable> parameters;
  /// Gives the learning rate as an f32 scalar, from the scalar arguments of the entry.
  std::function<mlir::Value(Entry &)> rate;
  /// Gives what to add to the parameter. It lists the state that it makes in `trace.update`.
  std::function<mlir::Value(Entry &, const UpdateRequest &)> optimizer;

  std::string qualify(const std::string &own) const {
    return name.empty() ? own : name + "." + own;
  }
};

struct Training {
  const schema::DatasetT &dataset;
  const schema::TrainingT &settings;
  std::vector<Phase> phases;
  /// Whether a step that makes a NaN or an infinity changes nothing, instead of stopping the run.
  bool skipsNonFinite = false;
  /// The names of the weights whose products may run in int8.
  llvm::StringSet<> int8Weights = {};
};

/// The smaller batch sizes that a deduplicating step is also compiled for, descending. The runtime
/// takes the smallest that holds a batch's distinct rows, and the choice does not affect the bits.
std::vector<int64_t> distinctRowSizes(int64_t rowsPerStep);

} // namespace voltaic::step
