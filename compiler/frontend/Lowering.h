// Builds a model's entry points by calling its functions on placeholders.
#pragma once

#include "compiler/frontend/Settings.h"

namespace voltaic::frontend {

struct NamedTensor {
  std::string name;
  Persistent *tensor;
};

/// Everything that can be reached through a model's members.
struct Members {
  /// Each once, under the first path that leads to it.
  std::vector<NamedTensor> tensors;
  /// The model and the models inside it.
  std::vector<const Instance *> models;
};
Members collectMembers(Interpreter &interpreter, const Instance &model);

/// The entry points of one module. `@init_weights` comes with the constructor.
class Lowering {
public:
  Lowering(Interpreter &interpreter, InstancePtr model);

  /// `@init_optimizer`, `@train` and `@evaluate`.
  void addTraining(const TrainSettings &settings, const schema::DatasetT &dataset);
  void addInference(int64_t rows, llvm::ArrayRef<int64_t> rowShape);
  /// The shape of one row of the output, or of its first part.
  std::vector<int64_t> probeOutput(int64_t rows, llvm::ArrayRef<int64_t> rowShape);

  mlir::OwningOpRef<mlir::ModuleOp> takeModule() { return std::move(module_); }

private:
  /// One entry point while it is built.
  struct Entry {
    std::vector<Port> inputs;
    std::vector<Port> outputs = {};
    Tape::Substitutions substitutions = Tape::Substitutions();
    int64_t rows = 0;
    mlir::Value live = {};
  };
  /// A loss or a metric over one batch.
  struct Measure {
    mlir::Value values;
    mlir::Value weights;
    mlir::Value total;
    mlir::Value totalWeight;
  };

  void addInitialWeights();
  void addTrainStep(const TrainSettings &settings, const schema::DatasetT &dataset);
  void declare(const NamedTensor &state);
  void emit(std::string_view name, const Entry &entry);

  Entry beginEntry(int64_t rows);
  mlir::Value addScalar(Entry &entry, std::string_view role, mlir::Type element);
  Value addBatch(Entry &entry, std::string_view role, llvm::ArrayRef<int64_t> rowShape,
                 mlir::Type element);
  Value forward(Entry &entry, llvm::ArrayRef<int64_t> rowShape);
  std::vector<mlir::Value> partsOf(const Value &output, int64_t rows);

  Measure addMeasures(Entry &entry, const TrainSettings &settings, const schema::DatasetT &dataset);
  Measure addMeasure(Entry &entry, const std::string &name, const Value &result);
  void addNonFinite(Entry &entry, const std::string &name, mlir::Value tensor);

  std::vector<NamedTensor> chooseTrained(const TrainSettings &settings, Trace &trace);
  mlir::Value learningRate(Entry &entry, const TrainSettings &settings, const Value &step);
  std::vector<mlir::Value> gradients(const Measure &loss, mlir::Value live,
                                     llvm::ArrayRef<NamedTensor> trained);
  mlir::Value updated(const NamedTensor &weight, const Value &update, Arguments arguments);
  void defineNorms(Entry &entry, const Trace &trace);

  Interpreter &interpreter_;
  Tape &tape_;
  InstancePtr model_;
  Members members_;
  bool takesTokens_ = false;
  std::vector<NamedTensor> optimizerState_;
  mlir::OwningOpRef<mlir::ModuleOp> module_;
  /// Declarations go before the functions.
  mlir::Operation *firstFunction_ = nullptr;
};

} // namespace voltaic::frontend
