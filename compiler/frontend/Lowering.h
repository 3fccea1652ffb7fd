// Lowers a script's model to entry points, by giving `step::Builder` callbacks into the script.
#pragma once

#include "compiler/frontend/Members.h"
#include "compiler/frontend/Settings.h"
#include "compiler/step/Builder.h"

namespace voltaic::frontend {

/// Calls the model. The ops of one that is written with `layers` are attributed to that line.
Value callForward(Interpreter &interpreter, const InstancePtr &model, std::vector<Value> inputs);

/// The entry points of one module. `@init_weights` comes with the constructor.
class Lowering : private step::Client {
public:
  Lowering(Interpreter &interpreter, InstancePtr model);
  /// A module without a model, which can take only `addComputation`.
  Lowering(Interpreter &interpreter, std::vector<NamedTensor> tensors);

  /// Completes `settings` with the precision that the step turns out to have.
  void addTraining(TrainSettings &settings, const schema::DatasetT &dataset);
  /// The arguments are those of `step::Builder::addInference`.
  void addInference(int64_t rows, const schema::Fields &inputs, int64_t totalRows = 0,
                    llvm::ArrayRef<int64_t> likelyRows = {});
  /// Adds `@generate`, which draws the token that follows one position of a window.
  void addGeneration(const schema::FieldT &window, int64_t vocabulary, double temperature);
  /// Adds an entry that gives tensors of the script's top level.
  void addComputation(const EntryKey &key, std::vector<Port> results);
  /// The shape of one row of the output, or of its first part.
  std::vector<int64_t> probeOutput(int64_t rows, const schema::Fields &inputs);

  /// The evaluation entry that `addTraining` has made.
  const step::TracedEntry &evaluation() const { return evaluation_; }
  LoweredProgram finish();

private:
  using Tensors = step::Builder::Tensors;

  void trace(step::Entry &entry, Work work) override;
  bool attempt(Work work) override { return interpreter_.attempt(work, /*mayFail=*/true); }
  bool speculate(Work work) override { return interpreter_.speculate(work); }
  void moveTo(step::Site site) override { interpreter_.moveTo(spanOf(site)); }
  void checkOutputs(llvm::ArrayRef<Port> outputs) override;

  lang::Span spanOf(step::Site site) const;
  step::Builder startModule();
  void requireMaskParameter(const schema::Fields &inputs) const;
  Tensors partsOf(const Value &output, const step::Entry &entry) const;

  Interpreter &interpreter_;
  Tape &tape_;
  InstancePtr model_;
  Members members_;
  step::Builder builder_ = startModule();
  LoweredProgram result_;
  step::TracedEntry evaluation_;
  /// The statement whose entry is being traced.
  lang::Span statement_;
  /// While `addTraining` runs: its settings, and the layers whose weights it leaves alone.
  const TrainSettings *training_ = nullptr;
  Interpreter::Models frozen_;
};

} // namespace voltaic::frontend
