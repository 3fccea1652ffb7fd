// From a `.vt` script to graphs, and to the list of things that the script does with them.
//
// Nothing that a script does can change what it computes at compile time, so evaluation finishes
// first: no training starts in a script whose last line is wrong.
#pragma once

#include "lang/Diagnostics.h"
#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace voltaic::frontend {

/// One model, ready for `artifact::compile`.
struct LoweredProgram {
  /// Has `@infer` unless the model is only saved or loaded and nothing tells its input's shape.
  mlir::OwningOpRef<mlir::ModuleOp> graph;
  /// `dataset` and `training` are null if this program does not train.
  schema::ProgramT program;
  /// Draws the weights if they have no value yet. Equals `training->seed` where there is one.
  int64_t seed = 42;
  bool canInfer = true;
  /// Counts the script's `train` statements from 0, as they run.
  int64_t trainIndex = 0;
};

/// What the rest of the script says about a dataset. 0 means unknown.
struct DatasetHints {
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  int64_t batch = 0;
};

/// The world outside the compiler. A method reports failure by throwing a std::exception, whose
/// message is shown at the statement's line. The host keeps each model's weights under
/// `program.model`: `train` and `load` set them; `train`, `infer` and `save` use them, or draw them
/// from `seed` if there are none yet. Input paths arrive resolved; output paths are as written.
class Host {
public:
  virtual ~Host() = default;

  /// Fills in the rows, shapes, kind of target and classes, and returns warnings.
  virtual std::vector<std::string> describe(schema::DatasetT &dataset,
                                            const DatasetHints &hints) = 0;

  /// `text` has no line end.
  virtual void print(const std::string &text) = 0;
  virtual void train(const LoweredProgram &program) = 0;
  /// Each row has as many values as one row of `@infer`'s input has elements.
  virtual void inferRows(const LoweredProgram &program,
                         const std::vector<std::vector<float>> &rows) = 0;
  virtual void inferFile(const LoweredProgram &program, const std::string &input,
                         const std::string &output) = 0;
  virtual void save(const LoweredProgram &program, const std::string &path) = 0;
  virtual void load(const LoweredProgram &program, const std::string &path) = 0;
};

/// `--set name=value`. The name is a top-level variable, or `train.x`, `dataset.x` or `model.x`
/// for the property `x` of every such block; a model's or dataset's own name picks just that one.
/// The value is written as in a script, except that text needs no quotes.
struct Override {
  std::string name;
  std::string value;
  /// `--set`, or the name of a configuration file.
  std::string origin = "--set";
};

struct Options {
  /// Of two with one name, the later wins.
  std::vector<Override> overrides = {};
  /// Wins over every `seed` property.
  std::optional<int64_t> seed = {};
  /// The command line chose a device, so `device` properties do not matter.
  bool deviceGiven = false;
};

struct Action {
  lang::Span span;
  std::function<void(Host &)> perform;
};

struct Script {
  /// One for each `train` in order, then one for each model that is never trained, provided that
  /// the script uses it or tells its input's shape. Empty after an error.
  std::vector<std::shared_ptr<const LoweredProgram>> programs;
  /// After an error, only the `print`s that came before it: they help to find the cause.
  std::vector<Action> actions;

  /// Performs the actions in order. Stops at the first std::exception, reports it and returns
  /// false. Anything else that the host throws passes through.
  bool run(Host &host, lang::Diagnostics &diagnostics) const;
};

/// Parses, checks and evaluates `file`, which `sources` owns. Of `host` it calls `describe` only.
/// It succeeded unless `diagnostics.hasErrors()`. `context` must outlive the result.
Script evaluate(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources, lang::Diagnostics &diagnostics);

} // namespace voltaic::frontend
