// One training step, and the sums of metrics.
#pragma once

#include "runtime/step/BatchEntry.h"
#include "runtime/step/Metrics.h"
#include "runtime/step/StepQueue.h"
#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// The metrics of one entry, added up over its calls.
class MetricSums {
public:
  struct Mean {
    std::string name;
    double sum = 0;
    double weight = 0;
  };

  explicit MetricSums(const Call &call);

  /// Adds what the call, or a twin of it for another shape of batch, has just computed.
  void add(const Call &finished);
  /// The means that have any weight, and the call's latest records. Starts the sums afresh.
  SplitMetrics take(std::string split);
  /// That call's share of the loss.
  Mean lossIn(const Call &finished) const;

  std::vector<Mean> means;
  /// Of the latest call, in the order of their ports.
  std::vector<float> records;

private:
  const Call &call;
  /// The sum and weight ports of each mean.
  std::vector<std::pair<size_t, size_t>> ports;
  std::vector<size_t> recordPorts;
};

/// The value of the metric `loss`, or NaN.
double lossOf(const SplitMetrics &metrics);

/// A step that made something NaN or infinite.
struct Divergence {
  /// Counted from 1.
  int64_t step = 0;
  /// Such as `the loss`.
  std::string culprit;
};

/// Runs the `train` entry, batch after batch. A GPU takes steps ahead of their being checked and
/// summed, so `settle` must come before any use of the sums or the executor.
class Stepper {
  Executor &executor;
  StepQueue queue;

public:
  /// `program` must train: see `requireTraining`.
  Stepper(const Feeder &feeder, const Data &data, const schema::ProgramT &program, int trainIndex);
  Stepper(const Stepper &) = delete;

  /// Goes to step 0. Weights that `given` lacks are drawn from the seed.
  void start(const Weights &given);
  /// Begins one step. Both of these report the first step known to have diverged, which spoils the
  /// state until `start`, and throw for an index out of range.
  std::optional<Divergence> advance();
  /// Waits for all steps begun.
  std::optional<Divergence> settle();
  /// The call that `advance` would make, with its batch.
  const Call &nextCall();
  bool settled() const { return unchecked == 0; }

  int64_t stepsPerEpoch() const { return queue.stepsPerEpoch(); }
  int64_t skippedRows() const { return queue.skippedRows(); }
  const std::vector<std::string> &describeLastBatches() const { return queue.notes; }
  int64_t totalSteps() const { return total; }
  bool reads(schema::Role role) const { return queue.reads(role); }

  /// With the executor's state, these decide all that follows.
  int64_t step = 0;
  Key key{};
  MetricSums sums;
  /// For early stopping, if it is on: the loss since that last cleared it.
  MetricSums::Mean watchedLoss;
  /// By `on_nonfinite skip`.
  int64_t skippedSteps = 0;
  int64_t rowsDone = 0;
  int64_t flopsDone = 0;

private:
  StepQueue::Step prepare();
  /// Checks the oldest unchecked step, whose outputs are in `call`, and adds it to the sums.
  void receive(const Call &call, const Rows &rows, std::span<const uint32_t> members);
  std::optional<std::string> findNonFinite(const Call &call) const;

  int64_t seed;
  int trainIndex;
  int64_t total;
  bool watchesLoss;
  std::vector<size_t> guards;
  std::optional<size_t> skipPort;
  int64_t unchecked = 0;
  std::optional<Divergence> divergence;
};

/// Throws unless the program has a dataset and training settings.
const schema::TrainingT &requireTraining(const schema::ProgramT &program, const Artifact &artifact);

} // namespace voltaic::rt
