// The callbacks that make a `train` statement one phase of a training step.
#pragma once

#include "compiler/frontend/Members.h"
#include "compiler/frontend/Settings.h"
#include "compiler/step/Measures.h"

namespace voltaic::frontend {

class ScriptPhase {
public:
  /// Applies `freeze`, and throws if no weight is left to train.
  ScriptPhase(Interpreter &interpreter, const InstancePtr &model, const Members &members,
              const TrainSettings &settings, const schema::DatasetT &dataset);

  /// The callbacks refer to this object.
  step::Phase bind() const;
  /// The layers that `freeze` has left without a trained weight.
  const Interpreter::Models &frozenModels() const { return frozenModels_; }

private:
  void objective(step::Entry &entry, const step::Batch &batch, step::Measures &measures) const;
  void augment(step::Entry &entry, std::vector<Value> &inputs, Value &target) const;
  void standardize(step::Entry &entry, std::vector<Value> &inputs) const;
  step::Terms toTerms(const Value &result, int64_t rows, std::string_view what) const;
  mlir::Value rate(step::Entry &entry) const;
  mlir::Value update(const step::UpdateRequest &request) const;

  Interpreter &interpreter_;
  Tape &tape_;
  const InstancePtr &model_;
  const Members &members_;
  const TrainSettings &settings_;
  const schema::DatasetT &dataset_;
  std::vector<NamedTensor> trained_;
  Interpreter::Models frozenModels_;
};

/// Calls the model. The ops of one that is written with `layers` are attributed to that line.
Value callForward(Interpreter &interpreter, const InstancePtr &model, std::vector<Value> inputs);

} // namespace voltaic::frontend
