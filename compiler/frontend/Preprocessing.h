// Tracks the preprocessing (statistics, vocabularies and columns) that each model's weights expect.
#pragma once

#include "compiler/frontend/Members.h"
#include "compiler/frontend/Settings.h"

#include <deque>

namespace voltaic::frontend {

/// What a model is called on. `fields` is empty if the script does not tell.
struct InputBatch {
  schema::Fields fields = {};
  int64_t rows = 1;
};

/// A model's preprocessing, with what the compiler needs to compare it with another.
struct FoundPreprocessing : ModelPreprocessing {
  /// If `known` has only the sizes of the statistics: the dataset that they are measured on.
  const Dataset *measuredOn = nullptr;
  /// Whether any of it comes from a weight file.
  bool isLoaded = false;
};

/// Each `train` and `load` gives its model a preprocessing. A model that shares layers with that
/// one gets the inputs' part if a shared layer reads the inputs of both, and the labels if a shared
/// layer gives the output of both.
class Preprocessing {
public:
  explicit Preprocessing(Interpreter &interpreter) : interpreter_(interpreter) {}

  /// `data` must hold the statistics that the model brings, if any.
  void noteTraining(const InstancePtr &model, const schema::DatasetT &data, const Dataset &dataset,
                    const FoundPreprocessing &before, int64_t rows);
  /// `saved` is absent if the file does not exist yet.
  void noteLoad(const InstancePtr &model, std::optional<FoundPreprocessing> saved);

  /// The preprocessing that the model's weights expect. It throws if the model's parts disagree,
  /// and calls `inputs` only if layers are shared.
  FoundPreprocessing of(const InstancePtr &model, llvm::function_ref<InputBatch()> inputs);

  /// Gives each f32 input of `data` the axis of its statistics. Throws if that is in doubt.
  /// `hadIntegers` says that the first input is stored as integers, as pixels are.
  void chooseAxes(const InstancePtr &model, const Dataset &dataset, int64_t rows,
                  schema::DatasetT &data, bool hadIntegers);

  /// Carries out a call of a model, or of a function of one, such as `encode`, to which `forward`
  /// passes the inputs. Outside any step it standardizes the inputs as training did.
  Value call(const Value &callee, const Arguments &arguments, Commands::Run run);
  /// Tells which statistics a tensor made by `call` stands for. It is null for any other tensor.
  const StatisticsTensor *statisticsIn(const Persistent *tensor) const;
  /// Throws if `tensors` come from a call that was made before the model had its statistics.
  void requireCurrentCalls(llvm::ArrayRef<mlir::Value> tensors) const;

  /// Whether a model is being called only to see how it uses its layers.
  bool isProbing() const { return calls_ != nullptr; }
  /// The model whose steps are being built, or null.
  const Instance *lowered = nullptr;

private:
  /// The address of a layer or of a function.
  using Callee = const void *;
  /// How a model uses a callee.
  struct Usage {
    /// An argument is computed from the inputs without any weight.
    bool reads = false;
    /// In every call, the arguments are the inputs themselves, or those in another shape.
    bool takes = false;
    /// Its result becomes the output without a further product.
    bool gives = false;
  };
  struct Probe {
    llvm::DenseMap<Callee, Usage> usages;
    llvm::SmallVector<mlir::Value> inputs;
  };
  struct Call {
    Callee model;
    llvm::SmallVector<mlir::Value> arguments, results;
    /// For a call outside any step: how many sources precede it, and whether it was standardized.
    size_t sourcesBefore = 0;
    bool isStandardized = false;
    lang::Span span = {};
  };
  /// A `train` or `load` that gave a model its preprocessing. The host knows it by its index.
  struct Source {
    InstancePtr model;
    lang::Span span;
    FoundPreprocessing preprocessing;
    /// The model, and the layers in it that have weights.
    std::vector<const Instance *> layers;
    InputBatch inputs = {};
    bool isLoad = false;
    std::optional<Probe> probe = {};
  };

  // Preprocessing.cpp
  Source &addSource(const InstancePtr &model, FoundPreprocessing preprocessing);
  std::vector<const Instance *> layersOf(const Instance &model);
  /// Traces the model to see how it uses its layers. Gives nothing if it refuses such inputs.
  std::optional<Probe> probe(const InstancePtr &model, const InputBatch &inputs);
  Usage usageIn(Source &source, Callee layer, llvm::function_ref<InputBatch()> guess);
  static void requireOwnInputs(const Source &source);

  // ModelCalls.cpp
  Value callModel(const InstancePtr &model, const Arguments &arguments, Commands::Run run);
  Value callMember(const Function &function, const Arguments &arguments, Commands::Run run);
  const Source *findStandardizing(const InstancePtr &model, const Arguments &arguments);
  Value callStandardized(const Instance &model, const Function *function,
                         const Arguments &arguments, const Source *source, Commands::Run run);
  Arguments standardized(const Instance &model, const Function *function, Arguments arguments,
                         const Source &source);

  Interpreter &interpreter_;
  std::deque<Source> sources_;
  /// The calls that the current probe has seen, or null.
  std::vector<Call> *calls_ = nullptr;
  std::vector<Call> scriptCalls_;
  /// Whether a call is under way whose inputs are already standardized.
  bool isInsideCall_ = false;
  /// Whether a call of a model from the script's top level is under way.
  bool isInsideModel_ = false;
  llvm::DenseMap<const Persistent *, StatisticsTensor> statistics_;
};

} // namespace voltaic::frontend
