// A training run in memory: all that a checkpoint saves, and what it is computed from.
#pragma once

#include "runtime/distributed/ProcessGroup.h"
#include "runtime/step/Evaluator.h"
#include "runtime/step/Stepper.h"
#include "runtime/train/CheckpointIndex.h"

namespace voltaic::rt {

struct Trainer {
  /// `program` and `world` must outlive it, and `program` must pass `requireTraining`.
  /// With `restarts` it also calls `restart`, while another thread hashes the starting weights.
  Trainer(std::unique_ptr<Device> opened, const schema::ProgramT &program, Weights start,
          int trainIndex, int threads, World *world = nullptr, bool restarts = false);

  /// Goes to step 0, with the weights that `start` holds.
  void restart();
  /// Makes the index of a checkpoint of this step. No step may be in flight.
  schema::CheckpointT describe();
  /// Copies the tensor at `position` of that index.
  Tensor tensorAt(size_t position);
  /// Passes that tensor to the sink in blocks, which takes almost no memory.
  void streamTensorAt(size_t position, const ByteSink &sink);
  /// Copies all the index's tensors, unless memory is too short for a second copy of the state.
  std::optional<std::vector<Tensor>> copyTensors(const schema::CheckpointT &index);
  /// `index` is that of `file`, and has this trainer's tensors.
  void restore(const std::filesystem::path &file, const schema::CheckpointT &index);

  /// The epoch of the latest step, counted from 1.
  int64_t epoch() const;
  bool complete() const {
    return loop.stopped_early || stepper.state.step == stepper.state.totalSteps;
  }

  /// Evaluates the validation split, if there is one.
  std::optional<SplitMetrics> validate();
  /// Whether early stopping checks the loss at this step.
  bool checksStopping() const;
  /// Makes that check, and returns the validation metrics that it used, if any.
  std::optional<SplitMetrics> checkStopping();
  /// If the run is complete, decides between its last weights and early stopping's best.
  void chooseResult();

  /// Makes these the split's latest metrics.
  void remember(const SplitMetrics &split);
  std::vector<SplitMetrics> latestMetrics() const;

  struct Result {
    Weights weights;
    std::vector<SplitMetrics> metrics;
  };
  bool restoresBest() const { return rt::restoresBest(loop); }
  /// Returns what the run gives if it ends here. No step or checkpoint may follow.
  Result conclude();
  /// Concludes from the checkpoint of this step. It frees the state before it reads the weights
  /// from there, so that they are never in memory twice.
  Result concludeFrom(const std::filesystem::path &checkpoint);

  const schema::ProgramT &program;
  /// The starting weights. A run frees them once its folder has them.
  Weights start;
  const std::unique_ptr<Device> device;
  Data data;
  /// The group is null for a single process.
  const std::shared_ptr<ProcessGroup> group;
  /// The group if there is one, and otherwise the device's own feeder.
  const std::shared_ptr<Feeder> feeder;
  Stepper stepper;
  Evaluator evaluator;
  Identity identity;

  /// The loop's own counters. Those that belong to the stepper are added when a checkpoint is made.
  schema::LoopStateT loop;
  /// Early stopping's copy of the weights with the lowest loss.
  Weights bestWeights;
};

} // namespace voltaic::rt
