#pragma once

#include "runtime/distributed/Team.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/runs/Identity.h"
#include "runtime/step/Evaluator.h"
#include "schema/checkpoint_generated.h"

namespace voltaic::rt {

/// A training run in memory: all that a checkpoint saves, and what it is computed from.
struct Session {
  /// The arguments must outlive it. `program` must train: see `requireTraining`.
  Session(const Artifact &artifact, const schema::ProgramT &program, const Weights &start,
          int trainIndex, int threads, schema::Device device, World *world = nullptr);

  /// Goes to step 0.
  void restart();
  /// The index of a checkpoint of this step. The stepper must have settled.
  schema::CheckpointT describe();
  /// The value of that index's tensor at `position`.
  Tensor tensorAt(size_t position);
  /// The same a block at a time, which takes no memory to speak of.
  void streamTensorAt(size_t position, const WordSink &sink);
  /// All of them, or nothing if memory is too short for a second copy of the state.
  std::optional<std::vector<Tensor>> copyTensors(const schema::CheckpointT &index);
  /// `index` is that of `file`, and has this session's tensors.
  void restore(const std::filesystem::path &file, const schema::CheckpointT &index);

  /// That of the latest step, counted from 1.
  int64_t epoch() const;
  bool complete() const { return loop.stopped_early || stepper.step == stepper.totalSteps(); }

  /// Nothing without a validation split.
  std::optional<SplitMetrics> validate();
  /// Whether early stopping looks at this step.
  bool checksStopping() const;
  /// Lets it look, and gives what `validate` gave.
  std::optional<SplitMetrics> checkStopping();
  /// Once the run is complete: decides between its last weights and early stopping's best.
  void chooseResult();

  /// Makes these the split's latest metrics.
  void remember(const SplitMetrics &split);
  std::vector<SplitMetrics> latestMetrics() const;

  struct Result {
    Weights weights;
    std::vector<SplitMetrics> metrics;
  };
  bool restoresBest() const { return rt::restoresBest(loop); }
  /// What the run gives if it ends here. No step or checkpoint may follow.
  Result conclude();
  /// The same, given the checkpoint of this step. It frees the state before it reads the weights
  /// from there, so that they are never in memory twice.
  Result concludeFrom(const std::filesystem::path &checkpoint);

  const schema::ProgramT &program;
  const Weights &start;
  ThreadPool pool;
  /// Before the data, so that a lack of GPU is reported at once.
  Executor executor;
  Data data;
  /// Null for a single process.
  std::unique_ptr<Team> team;
  Feeder feeder;
  Stepper stepper;
  Evaluator evaluator;
  Identity identity;

  /// Its step, key, means, skips and watched loss are the stepper's, copied here when saving.
  schema::LoopStateT loop;
  /// Early stopping's.
  Weights bestWeights;
};

/// What every checkpoint's index has, except `total_steps`.
schema::CheckpointT indexOfState(const schema::ManifestT &manifest, const Identity &identity,
                                 const schema::EncodingT &encoding, const schema::LoopStateT &loop);
Identity identityOf(const schema::CheckpointT &index);

} // namespace voltaic::rt
