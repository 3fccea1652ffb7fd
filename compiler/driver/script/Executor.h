// Runs a script: executes its statements in order, and hands each result to the caller.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "runtime/train/Train.h"

namespace voltaic::driver {

struct ScriptOptions : rt::RunOptions {
  schema::Kernels kernels = schema::Kernels::Voltaic;
  bool tunes = false;
  /// Whether to find the operation at which a step's NaN or infinity began.
  bool checksNumerics = false;
  /// If given, the files that the script writes go into this folder instead.
  fs::path outputFolder = {};
};

/// What a statement can give the user. The references last only while the result is handled.
namespace result {

struct Line {
  std::string text;
};
struct Training {
  const rt::TrainResult &outcome;
};
/// The prediction for one row of an `infer`, with a list of numbers for each output of the model.
struct Prediction {
  const std::string &model;
  const std::vector<std::string> &input;
  std::vector<std::vector<float>> outputs = {};
};
/// The next piece of generated text. All the pieces come before the `Generation` that joins them.
struct Token {
  std::string text;
};
struct Generation {
  const std::string &model;
  std::string text;
};

} // namespace result

using Result = std::variant<result::Line, result::Training, result::Prediction, result::Token,
                            result::Generation>;
using ResultHandler = std::function<void(const Result &)>;

enum class ScriptOutcome { Finished, Paused, Interrupted, Failed };

/// Evaluates the script, makes a dry run, and executes it. The errors of a script that has failed
/// are in the log.
ScriptOutcome runScript(CompilationUnit &unit, const ScriptOptions &options,
                        const ResultHandler &handle, const Log &log);

} // namespace voltaic::driver
