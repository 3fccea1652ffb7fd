// Builds a model's entry points from callbacks that record its ops on a tape.
//
// The builder owns all that every model shares: the ports, the means of losses and metrics, the
// gradients, the optimizer's state, the guards, and a specialization for each shape of batch. It
// calls the callbacks once for each specialization, and knows nothing of where they come from.
#pragma once

#include "compiler/step/Measures.h"
#include "compiler/step/Precision.h"

#include <mlir/IR/OwningOpRef.h>

namespace voltaic::step {

class Builder {
public:
  using Tensors = llvm::SmallVector<mlir::Value>;
  /// Runs the model on the tensors that `Entry::addInputs` gives.
  using Forward = llvm::function_ref<Tensors(Entry &, const Tensors &inputs)>;

  /// Declares `variables` and adds `@init_weights`, in which `keyOf(index)` gives the key for the
  /// initial draws of each.
  Builder(Tape &tape, Client &client, std::vector<NamedVariable> variables,
          llvm::function_ref<vt::Key(size_t index)> keyOf);

  struct Trained {
    /// Whether the rows of a batch affect each other, so that a step cannot take them in parts.
    bool rowsInteract = false;
    /// The evaluation for full batches of the longest bucket.
    TracedEntry evaluation = {};
    /// The precision of each product, if the training asks for int8.
    std::vector<Product> products = {};
  };
  /// Adds `@init_optimizer`, `@train` and `@evaluate`, with their specializations.
  Trained addTraining(const Training &training);

  struct Inference {
    int64_t rows = 0;
    size_t outputs = 0;
  };
  /// Adds `@infer` for batches of `rows`, or of fewer if their output could not be stored. Where a
  /// short batch cannot be padded, it adds an entry for the last batch of `totalRows`, and for
  /// those of `likelyRows` that compile.
  Inference addInference(Forward forward, int64_t rows, const schema::Fields &inputs,
                         int64_t totalRows = 0, llvm::ArrayRef<int64_t> likelyRows = {});
  /// Adds `@generate` for one window. `sample` gives the next token, and whether it met a NaN.
  void addGeneration(Forward sample, const schema::FieldT &window);
  /// Adds an entry without a batch, whose `results` depend only on the variables and the key.
  void addComputation(const EntryKey &key, std::vector<Port> results,
                      llvm::ArrayRef<Trace::Check> checks);
  /// Traces `forward` without adding an entry, to learn the types of its results.
  Tensors probe(Forward forward, int64_t rows, const schema::Fields &inputs);

  mlir::OwningOpRef<mlir::ModuleOp> finish() { return std::move(module_); }

private:
  using Body = llvm::function_ref<void(Entry &)>;

  // Builder.cpp
  void declare(llvm::ArrayRef<NamedVariable> variables);
  void trace(const Specialization &spec, Body body);
  TracedEntry addEntry(const Specialization &spec, Body body);

  // TrainStep.cpp
  void addOptimizerInitialization(llvm::ArrayRef<NamedVariable> state);
  TracedEntry addTrainStep(const Training &training, Specialization spec);

  // TrainingEntries.cpp
  void findPerTokenMeasures(const Training &training);
  bool addTrainSteps(const Training &training);
  TracedEntry addEvaluations(const Training &training);

  Tape &tape_;
  Client &client_;
  std::vector<NamedVariable> variables_;
  Measures::Names perToken_;
  PrecisionChooser precision_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  /// `@init_weights`, before which all variables are declared.
  mlir::func::FuncOp firstEntry_;
};

} // namespace voltaic::step
