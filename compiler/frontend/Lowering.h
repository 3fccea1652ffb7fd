// Builds a model's entry points by calling its functions on placeholders.
#pragma once

#include "compiler/frontend/Settings.h"
#include "compiler/frontend/ShortBatches.h"

#include <set>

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

/// Tells it from the script's other weights and state.
inline int64_t identityOf(const Persistent &tensor) {
  return llvm::cast<mlir::BlockArgument>(tensor.stored).getArgNumber();
}

void addKey(std::vector<Port> &ports, vt::Key key);
/// Whether the value is a tensor whose first axis has this length.
bool hasRows(const Value &value, int64_t rows);

/// In a program that holds several models, it stands between a model's name and a weight's.
inline constexpr char kOwnerMark = ':';

/// The entry points of one module. `@init_weights` comes with the constructor.
class Lowering {
public:
  Lowering(Interpreter &interpreter, InstancePtr model);
  /// For `addComputation` alone.
  Lowering(Interpreter &interpreter, std::vector<NamedTensor> tensors);

  /// `@init_optimizer`, `@train` and `@evaluate`, with their twins for other shapes of batch.
  void addTraining(const TrainSettings &settings, const schema::DatasetT &dataset);
  /// If the last batch of `totalRows` cannot be padded, it also adds an entry for that, and for
  /// those of `likelyRows` that compile.
  void addInference(int64_t rows, const schema::Fields &inputs, int64_t totalRows = 0,
                    llvm::ArrayRef<int64_t> likelyRows = {});
  /// `@generate` draws the token that follows position `step` of one window.
  void addGeneration(const schema::FieldT &window, int64_t vocabulary, double temperature);
  /// An entry that gives tensors of the script's top level.
  void addComputation(const EntryKey &key, std::vector<Port> results);
  /// The shape of one row of the output, or of its first part.
  std::vector<int64_t> probeOutput(int64_t rows, const schema::Fields &inputs);

  /// The graph, and what is known of its entries.
  LoweredProgram finish();

private:
  /// One entry point while it is built.
  struct Entry {
    std::vector<Port> inputs;
    std::vector<Port> outputs = {};
    Tape::Substitutions substitutions = Tape::Substitutions();
    int64_t rows = 0;
    mlir::Value live = {};
    /// The other fields of a line of metrics, and then the metrics so far.
    std::vector<std::string> takenNames = {"lr", "step", "epoch", "split"};
    /// The outputs that come from `record`.
    std::vector<unsigned> records = {};
    /// For ragged rows: the bucket, or 0 for the longest; and where the tokens are.
    int64_t length = 0;
    mlir::Value mask = {};
    /// The losses and metrics whose values begin with the mask's shape.
    std::set<std::string> tokenMeasures = {};
    /// With `dedup true`: how many rows each stands for.
    mlir::Value counts = {};
  };
  /// A loss or a metric over one batch.
  struct Measure {
    mlir::Value values;
    mlir::Value weights;
    mlir::Value total;
    mlir::Value totalWeight;
  };

  // Lowering.cpp
  static std::vector<Port> portsOf(llvm::ArrayRef<NamedTensor> tensors,
                                   mlir::Value Persistent::*value);
  void declare(const NamedTensor &state);
  mlir::func::FuncOp emit(const EntryKey &key, const Entry &entry);
  TracedEntry traceEntry(const EntryKey &key, int64_t rows,
                         llvm::function_ref<void(Entry &)> build);
  mlir::func::FuncOp emitStep(const EntryKey &key, Entry &entry, const Trace &trace);

  Entry beginEntry(int64_t rows);
  mlir::Value addScalar(Entry &entry, Role role, mlir::Type element);
  Value markRows(const Entry &entry, mlir::Value tensor);
  Value addBatch(Entry &entry, Role role, const schema::FieldT &field, std::string name = {});
  std::vector<Value> addInputs(Entry &entry, const schema::Fields &fields);
  Value forward(std::vector<Value> inputs);
  std::vector<mlir::Value> partsOf(const Value &output, int64_t rows);
  mlir::Value isNonFinite(mlir::Value tensor);

  // InitialWeights.cpp
  void addInitialWeights();

  // Preprocessing.cpp
  void augment(const Entry &entry, const Choice &function, std::vector<Value> &inputs,
               Value &target);
  void standardize(Entry &entry, const schema::Fields &fields, std::vector<Value> &inputs);

  // Measures.cpp
  Measure addMeasures(Entry &entry, const TrainSettings &settings, const schema::DatasetT &dataset);
  Measure addMeasure(Entry &entry, const std::string &name, const Value &result);
  void addMetric(Entry &entry, const std::string &name, mlir::Value sum, mlir::Value weight);
  void addRecords(Entry &entry, const Trace &trace);
  mlir::Value sumAll(mlir::Value x, mlir::Value live = {});

  // RaggedRows.cpp
  /// The two arguments of `forward`.
  std::vector<Value> splitOffMask(Entry &entry, const Value &padded);
  Value ignorePadding(const Entry &entry, const Value &labels);
  void findTokenMeasures(const TrainSettings &settings, const schema::DatasetT &dataset);
  /// The measure's own weights, if any, less the padding and times the rows' counts.
  mlir::Value weighRows(Entry &entry, const std::string &name, const Tensor &measure);
  /// The runtime reads the results of all these from the same places.
  static void requireTwins(llvm::ArrayRef<mlir::func::FuncOp> entries);

  // TrainStep.cpp
  void addTrainSteps(const TrainSettings &settings, const schema::DatasetT &dataset);
  /// Takes `entry` as `beginEntry` gives it, with its `length`.
  TracedEntry addTrainStep(const EntryKey &key, Entry entry, const TrainSettings &settings,
                           const schema::DatasetT &dataset);
  void addOptimizerInitialization();
  void skipIfNonFinite(Entry &entry, mlir::Value loss);
  mlir::Value learningRate(Entry &entry, const TrainSettings &settings, const Value &step);

  // Updates.cpp
  std::vector<NamedTensor> chooseTrained(const TrainSettings &settings, Trace &trace);
  std::vector<mlir::Value> gradients(const Measure &loss, mlir::Value live,
                                     llvm::ArrayRef<NamedTensor> trained);
  mlir::Value updated(const NamedTensor &weight, const Value &update, const Arguments &arguments);
  void defineNorms(Entry &entry, const Trace &trace);

  Interpreter &interpreter_;
  Tape &tape_;
  InstancePtr model_;
  Members members_;
  std::vector<NamedTensor> optimizerState_;
  /// The losses and metrics that have values for each token of a ragged row.
  std::set<std::string> tokenMeasures_;
  LoweredProgram result_;
  /// Declarations go before the functions.
  mlir::Operation *firstFunction_ = nullptr;
};

} // namespace voltaic::frontend
