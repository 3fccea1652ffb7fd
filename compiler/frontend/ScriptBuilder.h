// Turns the commands that the interpreter meets into a script's programs and statements.
#pragma once

#include "compiler/frontend/Datasets.h"
#include "lang/Imports.h"

namespace voltaic::frontend {

class ScriptBuilder : public Commands {
public:
  ScriptBuilder(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources, lang::Diagnostics &diagnostics,
                Vocabularies &vocabularies);

  Script build();

  void perform(const lang::Stmt &statement, const ScopePtr &scope) override;
  InstancePtr instantiate(const lang::Model &model, const ScopePtr &members) override;
  Value datasetMember(Dataset &dataset, const lang::Identifier &name) override;
  Value overrideVariable(std::string_view name, Value value, bool isFirst) override;
  Value intercept(const Value &callee, const Arguments &arguments, Run run) override {
    return preprocessing_.call(callee, arguments, run);
  }

private:
  using ProgramPtr = std::shared_ptr<const LoweredProgram>;

  /// What the script has done with one model so far.
  struct ModelUse {
    std::string name;
    InstancePtr model;
    lang::Span span;
    /// Whether a statement names the model, which otherwise is only declared.
    bool isNamed = false;
    bool isTrained = false;
    /// The dataset of the model's latest `train`.
    DatasetPtr dataset = {};
    /// The inputs of `forward`. It is empty until something tells them.
    schema::Fields inputs = {};
    /// The first and the latest program that were lowered for the model.
    ProgramPtr first = {};
    ProgramPtr latest = {};
    int64_t latestRevision = 0;
  };
  using UsePtr = std::shared_ptr<ModelUse>;

  // Frontend.cpp
  void loadLibrary();
  void checkNames();
  void addStatement(Statement statement);
  Value findNamed(const lang::Identifier &name, Namespace space, const ScopePtr &scope);
  UsePtr useModel(const lang::Identifier &name, const ScopePtr &scope);
  std::shared_ptr<LoweredProgram> newProgram(std::string name, Lowering &lowering,
                                             const Instance *model);
  void remember(ModelUse &use, const ProgramPtr &program);
  schema::DatasetT describeForTraining(const ModelUse &use, const Dataset &dataset,
                                       const TrainSettings &settings, Lowering &lowering,
                                       FoundPreprocessing &saved);
  void adaptTargetToModel(schema::DatasetT &data, const TrainSettings &settings,
                          Lowering &lowering);
  void train(const lang::Train &node, const ScopePtr &scope);
  void markInitialized(const Instance &model);
  void warnIfUntrained(const std::string &name, const Instance &model);
  std::string pathOf(const lang::Expr &expr, const ScopePtr &scope);
  std::string inputPathOf(const lang::Expr &expr, const ScopePtr &scope);
  std::string outputPathOf(const lang::Expr &expr, const ScopePtr &scope);

  // ModelStatements.cpp
  const schema::DatasetT *likelyData(const ModelUse &use);
  schema::Fields likelyInputs(const ModelUse &use);
  std::shared_ptr<LoweredProgram> programFor(const ModelUse &use, Lowering &lowering);
  ProgramPtr lowerForInference(ModelUse &use, const schema::Fields &inputs, int64_t rows = 0);
  ProgramPtr programToInfer(ModelUse &use, const schema::Fields &inputs,
                            llvm::function_ref<int64_t(const LoweredProgram &)> countRows);
  FoundPreprocessing preprocessingOf(const ModelUse &use);
  void lowerUntrained();
  void addWeightsStatement(const UsePtr &use, Statement statement);
  void save(const lang::Save &node, const ScopePtr &scope);
  void load(const lang::Load &node, const ScopePtr &scope);
  void inferFile(const lang::InferFile &node, const ScopePtr &scope);
  std::vector<std::string> readRow(const lang::Property &row, const ScopePtr &scope);
  void inferRows(const lang::InferRows &node, const ScopePtr &scope);
  void generate(const lang::Generate &node, const ScopePtr &scope);

  // TensorStatements.cpp
  std::vector<std::pair<std::string, InstancePtr>> namedModels();
  ProgramPtr lowerComputation(llvm::ArrayRef<mlir::Value> tensors);
  void print(const lang::Print &node, const ScopePtr &scope);

  const lang::SourceFile &file_;
  const Options &options_;
  Host &host_;
  lang::Sources &sources_;
  lang::Diagnostics &diagnostics_;
  std::deque<lang::Program> library_;
  lang::Program program_;
  lang::Imports imports_{sources_, diagnostics_};
  Overrides overrides_;
  Tape tape_;
  Interpreter interpreter_;
  Datasets datasets_;
  Preprocessing preprocessing_{interpreter_};

  Script script_;
  /// The latest `precision` outside a block, and whether a `train` has followed it.
  Maybe precision_;
  bool isPrecisionUsed_ = false;
  /// How many statements there were when the last `print` before any error was added.
  size_t statementsBeforeError_ = 0;
  /// The places of the `save`s and `load`s whose model had no program yet, with that model.
  std::vector<std::pair<size_t, UsePtr>> awaitingProgram_;
  std::vector<InstancePtr> declaredModels_;
  std::vector<UsePtr> uses_;
  /// The tensors that a `train` or a `load` has given a value.
  llvm::DenseSet<const Persistent *> initialized_;
  /// The files that the statements so far will write.
  std::set<std::string> written_;
  /// The preprocessing that each `save` of a model writes, by the file's absolute path.
  std::map<std::string, FoundPreprocessing> savedPreprocessing_;
};

} // namespace voltaic::frontend
