#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Executor.h"
#include "runtime/step/Metrics.h"
#include "runtime/weights/Encoding.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// An artifact with weights, ready to evaluate, infer and generate.
class Model {
public:
  /// `seed` draws the weights that `given` lacks, and makes the evaluation key.
  /// So `Model(artifact, {}, seed).weights()` are the initial weights.
  Model(const Artifact &artifact, const Weights &given, int64_t seed, int threads = 0,
        schema::Device device = schema::Device::Cpu);

  /// See `Executor::deviceChoice`.
  const std::string &deviceChoice() const { return executor.deviceChoice(); }

  Weights weights();

  /// The metrics of every split of `dataset` that has rows. `saved` came with the weights.
  std::vector<SplitMetrics> evaluate(schema::DatasetT dataset, const SavedEncoding &saved = {});

  /// What `infer` takes.
  schema::Fields inputs() const;
  /// Each part of the output, with a row for each member.
  std::vector<Array> infer(const Split &rows);
  /// Returns the number of predictions.
  int64_t inferFile(const std::filesystem::path &input, const std::filesystem::path &output,
                    const schema::EncodingT &encoding);

  /// The results of the entry `compute`, in order.
  std::vector<Array> compute();

  /// Continues `tokens`, which must not be empty, by `length` more, and hands each to `take`.
  void generate(std::vector<int32_t> tokens, int64_t length,
                const std::function<void(int32_t)> &take);

private:
  ThreadPool pool;
  Executor executor;
  int64_t seed;
  /// `predict` if the artifact has weights inside and none are given.
  EntryKind inferEntry;
};

} // namespace voltaic::rt
