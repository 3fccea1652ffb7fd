#pragma once

#include "runtime/core/Executor.h"
#include "runtime/train/Metrics.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// An artifact with weights, ready to evaluate and infer.
class Model {
public:
  /// `seed` draws the weights that `given` lacks, and makes the evaluation key.
  /// So `Model(artifact, {}, seed).weights()` are the initial weights.
  Model(const Artifact &artifact, const Weights &given, int64_t seed, int threads = 0);

  Weights weights();

  /// The metrics of every split of `dataset` that has rows.
  std::vector<SplitMetrics> evaluate(const schema::DatasetT &dataset);

  /// The numbers in one row of input, and of output.
  int64_t inputWidth() const;
  int64_t outputWidth() const;

  /// Any number of rows, one after another, in and out.
  std::vector<float> infer(std::span<const float> rows);

  /// Writes a CSV file with the columns `pred_0`, `pred_1`, ... and returns its number of rows.
  /// The inputs are the columns named as in the training table, or else the leftmost.
  int64_t inferFile(const std::filesystem::path &input, const std::filesystem::path &output);

private:
  ThreadPool pool;
  Executor executor;
  Call inference;
  int64_t seed;
};

} // namespace voltaic::rt
