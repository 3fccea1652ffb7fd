// The body of a training step: for each phase a loss, its gradients and the optimizer's update,
// with the guards against NaN and infinity.
#pragma once

#include "compiler/step/Measures.h"

namespace voltaic::step {

class TrainStep {
public:
  TrainStep(Entry &entry, const Training &training, Measures &measures)
      : entry_(entry), tape_(entry.tape), training_(training), measures_(measures) {}

  /// Runs the phases, and adds a result for each variable that they change. Returns the state that
  /// the optimizers have made, which has the same names in every specialization.
  std::vector<NamedVariable> addUpdates(llvm::ArrayRef<NamedVariable> variables);
  /// Follows the last metric: if the training asks for it, discards a step that is not finite.
  void finish();

private:
  void runPhase(const Phase &phase);
  std::vector<mlir::Value> gradientsOf(const Phase &phase, const Mean &loss,
                                       const llvm::DenseSet<mlir::Value> &reached);
  mlir::Value applyOptimizer(const Phase &phase, const UpdateRequest &request, bool hasGradient);
  void defineNorms();
  void addResult(const NamedVariable &changed, mlir::Value value);
  void guard(const std::string &name, mlir::Value tensor);

  Entry &entry_;
  Tape &tape_;
  const Training &training_;
  Measures &measures_;
  std::vector<mlir::Value> losses_;
  std::vector<NamedVariable> optimizerState_;
  /// The variables that have a result, and its index.
  llvm::DenseMap<const Variable *, size_t> results_;
};

} // namespace voltaic::step
