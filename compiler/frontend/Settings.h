// What the properties of `model` and `train` say, with defaults and inheritance applied.
#pragma once

#include "compiler/frontend/Properties.h"

namespace voltaic::frontend {

inline constexpr int64_t kDefaultBatch = 32;
inline constexpr int64_t kDefaultSeed = 42;

struct ModelSettings {
  /// The widths after `layers`, or none for a model with a `forward`.
  vt::Shape layers;
  /// The line that the library's work for this model is attributed to.
  lang::Span span;
  Value activation;
  Maybe optimizer;
  Maybe lr;
  Maybe seed;
  /// The `seed` property of the model's latest `train`.
  Maybe trainSeed;
  Maybe precision;
  /// The memory budget in bytes, or 0 for none.
  int64_t memory = 0;
};

struct Dataset {
  /// What the block says, without the sizes that only the host can tell from the files.
  schema::DatasetT declared;
  lang::Span span;
  Maybe batch;
  Maybe augment;
  Maybe dedup;
  /// Its origin is `default` unless the script or an override gives it.
  Choice shuffle;
  bool statesLabelShift = false;
  Maybe standardize;
  Maybe standardizeAxis;
  /// The results of `@compute_data`.
  std::vector<Port> computed;
  /// The training targets, if they are among those.
  mlir::Value computedTarget;
  std::map<std::string, std::string> writtenPaths;
};

struct TrainSettings {
  schema::TrainingT training;
  int64_t batch = 0;
  /// The memory budget in bytes, or 0 for none.
  int64_t memory = 0;
  lang::Span span;
  /// Its value is the function `update(grad, weight, lr, step)`.
  Choice optimizer;
  /// Its value is a number or a schedule.
  Choice lr;
  Maybe lrSchedule;
  Maybe warmupSteps;
  /// Both are absent until `chooseLoss` has seen the data. `metrics` holds a list.
  Maybe loss;
  Maybe metrics;
  /// Its value is a list of patterns for the names of weights.
  Maybe freeze, keepFp32;
  /// This comes from the statement, or else from the model, or else from the script's top level.
  Maybe precision;
  /// Whether the statement itself says `fp32`, which holds even against a layer's own `precision`.
  bool forbidsInt8 = false;
  /// This comes from the dataset.
  Maybe augment;
  /// This comes from the statement, or else from the dataset.
  Maybe dedup;
  bool skipsNonFinite = false;
  /// The settings as a run reports them, each with its origin.
  std::vector<std::unique_ptr<schema::SettingT>> shown;
};

inline schema::Dedup dedupOf(const Maybe &choice) {
  if (!choice)
    return schema::Dedup::WhereBitsStay;
  return choice->flag() ? schema::Dedup::Training : schema::Dedup::Nowhere;
}

/// Reads the properties of a model, whose members are in `context.scope`.
InstancePtr readModel(const BlockContext &context, const lang::Model &model);
/// As in Volta, an optimizer that `train` names stays with `model` for later statements.
TrainSettings readTrain(const BlockContext &context, const lang::Train &train, ModelSettings &model,
                        const Dataset &dataset, const Maybe &scriptPrecision,
                        const Options &options);
/// Reads a `precision` that stands outside any block.
Maybe readScriptPrecision(const BlockContext &context, const lang::Property &line);
void chooseLoss(Interpreter &interpreter, TrainSettings &settings, const ModelSettings &model,
                bool hasLabels);
bool isLibraryFunction(Interpreter &interpreter, const Value &value, std::string_view name);
/// The function without the arguments that a property has preset.
Value withoutPresets(const Value &function);

} // namespace voltaic::frontend
