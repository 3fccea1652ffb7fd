// From a `.vt` script to graphs, and to the list of things that the script does with them.
//
// Nothing that a script does can change what it computes at compile time, so evaluation finishes
// first: no training starts in a script whose last line is wrong.
#pragma once

#include "lang/Diagnostics.h"
#include "runtime/abi/Fields.h"

#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OwningOpRef.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace voltaic::frontend {

/// How a model's inputs are read and its outputs named. The script's `train` and `load` statements
/// are numbered together from 0, as they run, since some of this is known only then.
struct ModelEncoding {
  /// Of statistics that are yet to be measured it has only the sizes.
  schema::EncodingT known = {};
  /// The statement whose statistics replace those, and the one whose encoding replaces all of
  /// `known`. Either may be -1.
  int64_t statisticsFrom = -1;
  int64_t allFrom = -1;
};

/// State of a `@compute` that the host fills with one part of an input's statistics.
struct StatisticsTensor {
  enum class Part { Offset, Mean, Deviation };

  std::string name;
  std::vector<int64_t> shape;
  /// As `statisticsFrom` of a `ModelEncoding`.
  int64_t from = -1;
  size_t input = 0;
  Part part = Part::Offset;
};

/// One model or tensor expression, ready for `pipeline::compile`.
struct LoweredProgram {
  /// Has `@infer` unless the model is only saved or loaded and nothing tells its input's shape.
  mlir::OwningOpRef<mlir::ModuleOp> graph;
  /// `training` is null if this program does not train.
  schema::ProgramT program;
  /// Draws the weights if they have no value yet. Equals `training->seed` where there is one.
  int64_t seed = 42;
  bool canInfer = true;
  /// Counts the script's `train` statements from 0, as they run.
  int64_t trainIndex = 0;
  /// A number for each weight and model state, by name. A tensor that two models share has one.
  std::map<std::string, int64_t> identities = {};
  /// What `@infer` takes, in batches of `inferenceRows`, and how many tensors it gives.
  schema::Fields inputs = {};
  int64_t inferenceRows = 0;
  size_t outputParts = 0;
  /// The dataset's paths as the script has them, by what they were resolved to.
  std::map<std::string, std::string> writtenPaths = {};
  std::vector<StatisticsTensor> statistics = {};
};

/// What `generate` asks for. The prompt is text or tokens, and may be empty.
struct Generation {
  std::string text = {};
  std::vector<int32_t> tokens = {};
  int64_t length = 0;
};

/// What the rest of the script says about a dataset. 0 means unknown.
struct DatasetHints {
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  int64_t batch = 0;
  /// What the model's weights were trained with, or null.
  const schema::EncodingT *saved = nullptr;
};

/// The world outside the compiler. A method reports failure by throwing a std::exception, whose
/// message is shown at the statement's line. The host keeps each weight under its number in
/// `identities`: `train` and `load` set them; every statement uses them, or draws from `seed` those
/// that have no value yet. Input paths arrive resolved; output paths are as written.
class Host {
public:
  virtual ~Host() = default;

  /// Fills in the rows, shapes, kind of target and classes, and returns warnings.
  virtual std::vector<std::string> describe(schema::DatasetT &dataset,
                                            const DatasetHints &hints) = 0;
  /// The greatest element that `@compute` gives, plus one.
  virtual int64_t countClasses(const LoweredProgram &program) = 0;
  /// How many predictions `infer` would make for the file, or 0 if that cannot be known yet.
  virtual int64_t countInputRows(const LoweredProgram &program, const std::string &file) = 0;
  /// What was saved with the weights in a file, or nothing if that cannot be known yet. `index`
  /// counts these questions from 0.
  virtual std::optional<schema::EncodingT> encodingIn(const std::string & /*file*/,
                                                      size_t /*index*/) {
    return std::nullopt;
  }

  /// Comes just before each statement that names a model, and for `load` describes the file.
  virtual void setEncoding(const ModelEncoding &) {}
  /// `text` has no line end.
  virtual void print(const std::string &text) = 0;
  /// The results of `@compute` go between the pieces.
  virtual void printTensors(const LoweredProgram &program,
                            const std::vector<std::string> &pieces) = 0;
  virtual void saveTensor(const LoweredProgram &program, const std::vector<int64_t> &shape,
                          const std::string &path) = 0;
  virtual void generate(const LoweredProgram &program, const Generation &generation) = 0;
  virtual void train(const LoweredProgram &program) = 0;
  /// Each row has a number or an id for every element of one row of `@infer`'s inputs.
  virtual void inferRows(const LoweredProgram &program,
                         const std::vector<std::vector<std::string>> &rows) = 0;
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
  /// In that file, or 0.
  int line = 0;
};

struct Options {
  /// Of two with one name, the later wins.
  std::vector<Override> overrides = {};
  /// Wins over every `seed` property.
  std::optional<int64_t> seed = {};
  std::string seedOrigin = "--seed";
  /// Wins over every `memory` property.
  std::optional<int64_t> memory = {};
  int64_t ranks = 1;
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
  /// The answers of `Host::encodingIn`, in order.
  std::vector<schema::EncodingT> loadedEncodings = {};
  /// The files of `load` as the script has them, by what they were resolved to.
  std::map<std::string, std::string> loadedPaths = {};

  /// Performs the actions in order. Stops at the first std::exception, reports it and returns
  /// false. Anything else that the host throws passes through.
  bool run(Host &host, lang::Diagnostics &diagnostics) const;
};

/// Parses, checks and evaluates `file`, which `sources` owns. It asks `host` questions only.
/// It succeeded unless `diagnostics.hasErrors()`. `context` must outlive the result.
Script evaluate(const lang::SourceFile &file, const Options &options, Host &host,
                mlir::MLIRContext &context, lang::Sources &sources, lang::Diagnostics &diagnostics);

} // namespace voltaic::frontend
