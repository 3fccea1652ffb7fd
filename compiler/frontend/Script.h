// An evaluated script: the programs that it needs compiled, and its statements as plain values.
#pragma once

#include "compiler/step/Precision.h"
#include "lang/Source.h"
#include "runtime/abi/Fields.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <map>
#include <memory>
#include <variant>

namespace voltaic::frontend {

/// How a model's inputs are preprocessed and its outputs named. Some of that is known only once a
/// `train` or a `load` has run, so those statements are numbered together from 0 to refer to them.
struct ModelPreprocessing {
  /// What is known at compile time. Statistics that are yet to be measured have only their sizes.
  schema::PreprocessingT known = {};
  /// The statement whose statistics replace those in `known`, or -1.
  int64_t statisticsFrom = -1;
  /// The statement whose preprocessing replaces all of `known`, or -1.
  int64_t allFrom = -1;
};

/// A state tensor of a `@compute` entry that the executor fills from an input's statistics.
struct StatisticsTensor {
  enum class Part { Offset, Mean, Deviation };

  std::string name;
  std::vector<int64_t> shape;
  /// The `train` or `load` that gives the statistics, numbered as in `ModelPreprocessing`.
  int64_t from = -1;
  size_t input = 0;
  Part part = Part::Offset;
};

/// All that is known of a `LoweredProgram` besides its graph.
struct ProgramInfo {
  /// `program.training` is null unless this is the program of a `train` statement.
  schema::ProgramT program;
  /// Seeds the weights that have no value yet. It equals `training->seed` where there is one.
  int64_t seed = 42;
  /// False if the model is only saved or loaded, and nothing tells the shape of its input.
  bool canInfer = true;
  /// The place of this program's `train` among those of the script, from 0.
  int64_t trainIndex = 0;
  /// The script-wide id of each weight and model state, by name. A shared tensor has one id.
  std::map<std::string, int64_t> identities = {};
  /// `@infer` takes these inputs in batches of `inferenceRows`, and gives `outputParts` tensors.
  schema::Fields inputs = {};
  int64_t inferenceRows = 0;
  size_t outputParts = 0;
  /// Maps each resolved path of the dataset to its spelling in the script.
  std::map<std::string, std::string> writtenPaths = {};
  std::vector<StatisticsTensor> statistics = {};
  /// The precision of each product of the training step, if the script asks for int8.
  std::vector<step::Product> products = {};
};

/// One model or tensor expression, ready for `pipeline::compile`.
struct LoweredProgram : ProgramInfo {
  LoweredProgram clone() const { return {*this, graph.get().clone()}; }

  mlir::OwningOpRef<mlir::ModuleOp> graph;
};

/// What a statement can do. Input paths are resolved; output paths are as the script wrote them.
namespace action {

/// Prints a line. `text` has no line end.
struct Print {
  std::string text;
};
/// Prints a line in which the results of `@compute` go between the pieces.
struct PrintTensors {
  std::vector<std::string> pieces;
};
/// Writes the result of `@compute` to a file.
struct SaveTensor {
  std::vector<int64_t> shape;
  std::string path;
};
struct Train {};
struct Save {
  std::string path;
};
struct Load {
  std::string path;
};
/// Each row has a number or an id for every element of one row of the model's inputs.
struct InferRows {
  std::vector<std::vector<std::string>> rows;
};
struct InferFile {
  std::string input;
  std::string output;
};
/// The prompt is either `text` or `tokens`, and may be empty.
struct Generate {
  std::string text = {};
  std::vector<int32_t> tokens = {};
  int64_t length = 0;
};

} // namespace action

using Action = std::variant<action::Print, action::PrintTensors, action::SaveTensor, action::Train,
                            action::Save, action::Load, action::InferRows, action::InferFile,
                            action::Generate>;

/// One thing that a script does at run time. Statements pass weights to each other by their ids in
/// `identities`: `Train` and `Load` set them, and a weight that has no value is drawn from the
/// seed.
struct Statement {
  lang::Span span;
  Action action;
  /// The model or the tensor expression that is acted on. It is null only for `Print`.
  std::shared_ptr<const LoweredProgram> program = nullptr;
  /// The model's preprocessing before this statement. For `Load`, it is that of the file.
  ModelPreprocessing preprocessing = {};

  /// Returns null if the action is of another kind.
  template <typename Kind>
  const Kind *as() const {
    return std::get_if<Kind>(&action);
  }
};

struct Script {
  /// One for each `train` in order, then one for each model that is never trained, provided that
  /// the script uses it or tells its input's shape. It is empty after an error.
  std::vector<std::shared_ptr<const LoweredProgram>> programs;
  /// In the order of execution, with loops unrolled and branches decided. After an error, only the
  /// `Print`s that came before it remain, since they help to find the cause.
  std::vector<Statement> statements;
  /// The answers of `Host::preprocessingIn`, in order.
  std::vector<schema::PreprocessingT> loadedPreprocessing = {};
  /// Maps each resolved path of a `load` to its spelling in the script.
  std::map<std::string, std::string> loadedPaths = {};
};

} // namespace voltaic::frontend
