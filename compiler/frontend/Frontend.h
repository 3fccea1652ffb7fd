// Evaluates a `.vt` script into graphs, and into the statements that say what to do with them.
//
// Running a statement cannot change what a script computes at compile time, so evaluation finishes
// first: no training starts in a script whose last line is wrong.
#pragma once

#include "compiler/frontend/Script.h"
#include "lang/Diagnostics.h"

#include <optional>

namespace voltaic::frontend {

/// What the rest of the script says about a dataset. 0 means unknown.
struct DatasetHints {
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  int64_t batch = 0;
  /// The preprocessing that the model's weights were trained with, or null.
  const schema::PreprocessingT *saved = nullptr;
};

/// Answers the questions about files and data that come up during evaluation. A method fails by
/// throwing a std::exception, whose message is shown at the statement's line.
class Host {
public:
  virtual ~Host() = default;

  /// Fills in the dataset's rows, shapes, kind of target and classes, and returns warnings.
  virtual std::vector<std::string> describe(schema::DatasetT &dataset,
                                            const DatasetHints &hints) = 0;
  /// Returns the greatest label that the program's `@compute` gives, plus one.
  virtual int64_t countClasses(const LoweredProgram &program) = 0;
  /// Returns how many predictions `infer` would make for the file, or 0 if that is not known yet.
  virtual int64_t countInputRows(const LoweredProgram &program, const std::string &file) = 0;
  /// Returns the preprocessing that was saved with the weights in a file, or nothing if that is not
  /// known yet. `index` counts the calls of this method from 0.
  virtual std::optional<schema::PreprocessingT> preprocessingIn(const std::string &file,
                                                                size_t index) = 0;
};

/// `--set name=value`. The name is a top-level variable, or `train.x`, `dataset.x` or `model.x`
/// for the property `x` of every such block; a model's or dataset's own name picks just that one.
/// The value is written as in a script, except that text needs no quotes.
struct Override {
  std::string name;
  std::string value;
  /// `--set`, or the name of a configuration file.
  std::string origin = "--set";
  /// The line in the configuration file, or 0.
  int line = 0;
};

struct Options {
  /// If two overrides have the same name, the later one wins.
  std::vector<Override> overrides = {};
  /// Replaces every `seed` property.
  std::optional<int64_t> seed = {};
  std::string seedOrigin = "--seed";
  /// Replaces every `memory` property.
  std::optional<int64_t> memory = {};
  int64_t ranks = 1;
};

/// Parses, checks and evaluates `file`, which `sources` owns. It has succeeded unless
/// `diagnostics.hasErrors()`. `context` must outlive the result.
Script evaluate(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources, lang::Diagnostics &diagnostics);

} // namespace voltaic::frontend
