// The weights and the preprocessing that the statements of a running script pass to each other.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "runtime/weights/Preprocessing.h"
#include "runtime/weights/Weights.h"

#include <set>

namespace voltaic::driver {

/// Keeps each tensor under its id in `identities`, so one that several models share is kept once.
class WeightStore {
public:
  /// Returns the model's tensors that have a value, and their masks, under the model's names.
  rt::Weights weightsOf(const LoweredProgram &lowered) const;
  /// The same, for a caller that will `put` them all again. It saves a copy.
  rt::Weights take(const LoweredProgram &lowered);
  bool hasAllOf(const LoweredProgram &lowered) const;
  void put(const LoweredProgram &lowered, rt::Weights weights);

  /// Returns the preprocessing that belongs to the weights of the statement's model.
  schema::PreprocessingT savedPreprocessing(const Statement &statement) const;
  /// Returns the preprocessing with which the statement reads its model's inputs.
  schema::PreprocessingT inputPreprocessing(const Statement &statement) const;

  /// One of these must be called for each `train` and each `load`, in order. A dry run may not
  /// know the preprocessing.
  void noteTraining(const LoweredProgram &lowered, rt::SavedPreprocessing preprocessing);
  void noteLoad(const LoweredProgram &lowered, rt::SavedPreprocessing preprocessing);
  /// Whether any weight of the model has neither been trained, nor loaded from trained ones.
  bool isInitial(const LoweredProgram &lowered) const;

private:
  rt::Tensor statisticsFor(const frontend::StatisticsTensor &wanted) const;

  std::map<int64_t, rt::Tensor> tensors, masks;
  std::set<int64_t> trained;
  /// The preprocessing that each `train` and `load` so far has given.
  std::vector<rt::SavedPreprocessing> history;
};

/// Returns the tokens that generation starts from. An empty prompt stands for token 0.
std::vector<int32_t> promptTokens(const action::Generate &generation,
                                  const schema::PreprocessingT &preprocessing,
                                  const schema::DatasetT &dataset);

} // namespace voltaic::driver
