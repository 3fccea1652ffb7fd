// What stands behind a `voltaic_state_t`.
#pragma once

#include "runtime/c/Engine.h"
#include "runtime/data/BatchOrder.h"
#include "runtime/weights/Preprocessing.h"

namespace voltaic::api {

/// A train state with its tensors and its preprocessing. The caller must hold the engine's lock for
/// every method but the destructor, which takes it itself.
class State {
public:
  /// A state has no tensors until one of the next four methods has been called.
  explicit State(std::shared_ptr<Engine> engine) : engine(std::move(engine)) {}
  State(const State &) = delete;
  ~State() { engine->release(hostCopy); }

  void create(int64_t seed);
  void startFrom(int64_t seed, const std::filesystem::path &weights);
  void restore(const std::filesystem::path &checkpoint);
  void copyFrom(State &other);

  void save(const std::filesystem::path &checkpoint);
  void saveWeights(const std::filesystem::path &file);

  const voltaic_state_info_t &info() const { return progress; }
  void getWeight(std::string_view name, voltaic_output_t values);
  void setWeight(std::string_view name, voltaic_input_t values);
  std::string fingerprint();
  void setRate(float lr);
  void setLength(int64_t totalSteps, int64_t stepsPerEpoch);
  void setRows(int64_t rows, bool shuffles);
  rt::Members nextBatch();
  void measure(const Batch &batch);

  void step(const Batch &batch);
  void evaluate(const Batch &batch);
  void infer(const Batch &batch, const voltaic_output_t *outputs, size_t count);

  const std::shared_ptr<Engine> engine;

private:
  struct Sampler {
    rt::Split rows;
    std::optional<rt::BatchOrder> order;
  };

  void start(int64_t seed, const rt::Weights &given = {});
  /// Starts from weights and the preprocessing that was saved with them.
  void startWith(int64_t seed, const rt::Weights &given, rt::SavedPreprocessing saved);
  /// Returns the device with this state's tensors on it. Throws if a failed step has spoilt them.
  rt::Device &device();
  /// Runs as late as possible, since an optimizer may begin from weights that are yet to be set.
  void prepareOptimizer();
  void requireWeights() const;
  void requireStatistics(bool forTraining) const;
  void adoptPreprocessing(rt::SavedPreprocessing saved);
  /// Returns the batch's rows, and throws unless the state can train or evaluate on them.
  rt::Split rowsToLearnFrom(const Batch &batch) const;
  /// Updates `progress`, which the caller may hold a pointer to, from `train`.
  void publish();
  void report(rt::MetricSums &sums);

  rt::Buffer hostCopy;
  rt::TrainState train;
  voltaic_state_info_t progress{};
  /// Null until `setRows`. Copies share it, since its batches follow from the step alone.
  std::shared_ptr<Sampler> sampler;
  bool optimizerIsReady = false;
  /// Copies of a state share the preprocessing, as a vocabulary can be large.
  std::shared_ptr<const schema::PreprocessingT> preprocessing;
  /// The failure that left the tensors half updated, if any.
  std::string spoiltBy;
  /// If not empty, the reason why these weights can be used for inference only.
  std::string unfitToTrain;
  /// The weights whose starting values the library could not load, and the reason.
  std::vector<std::string> lacking;
  std::string whyLacking;
  std::vector<rt::Metric> latest;
  std::vector<voltaic_metric_t> metrics;
};

} // namespace voltaic::api
