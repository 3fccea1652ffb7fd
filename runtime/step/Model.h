// An artifact with weights, ready to evaluate, infer and generate.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Device.h"
#include "runtime/step/Metrics.h"
#include "runtime/weights/Preprocessing.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

class Model {
public:
  /// `seed` draws the weights that `given` lacks, and makes the evaluation key.
  /// So `Model(artifact, {}, seed).weights()` are the initial weights.
  Model(const Artifact &artifact, const Weights &given, int64_t seed, int threads = 0,
        schema::Device wanted = schema::Device::Cpu);

  const std::string &deviceChoice() const { return device->choice; }

  Weights weights();

  /// Evaluates every split of `dataset` that has rows. `saved` is the weights' preprocessing.
  std::vector<SplitMetrics> evaluate(schema::DatasetT dataset,
                                     const SavedPreprocessing &saved = {});

  /// Describes the inputs that `infer` takes.
  schema::Fields inputs() const;
  /// Each part of the output, with a row for each member.
  std::vector<Array> infer(const Split &rows);
  /// Returns the number of predictions.
  int64_t inferFile(const std::filesystem::path &input, const std::filesystem::path &output,
                    const schema::PreprocessingT &preprocessing);

  /// The results of the entry `compute`, in order.
  std::vector<Array> compute();

  /// Continues `tokens`, which must not be empty, by `length` more, and hands each to `take`.
  void generate(std::vector<int32_t> tokens, int64_t length,
                const std::function<void(int32_t)> &take);

private:
  std::unique_ptr<Device> device;
  int64_t seed;
  int threads;
  /// This is `Predict` if the artifact has embedded weights and none were given.
  EntryKind inferEntry;
};

} // namespace voltaic::rt
