// One training step, and one pass of evaluation.
#pragma once

#include "runtime/train/BatchEntry.h"
#include "runtime/train/Metrics.h"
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

  /// Adds what the call, or a twin of it for another batch size, has just computed.
  void add(const Call &finished);
  /// The means that have any weight, and the call's latest records. Starts the sums afresh.
  SplitMetrics take(std::string split);
  /// The latest call's share of the loss.
  Mean latestLoss() const;

  std::vector<Mean> means;

private:
  const Call &call;
  /// The sum and weight ports of each mean.
  std::vector<std::pair<size_t, size_t>> ports;
};

/// The value of the metric `loss`, or NaN.
double lossOf(const SplitMetrics &metrics);

/// Runs the `evaluate` entry over every row of a split once.
class Evaluator {
public:
  /// `data` must outlive it.
  Evaluator(Executor &executor, const Data &data, int64_t seed);
  SplitMetrics evaluate(const Split &split, std::string name);
  /// Every split that has rows.
  std::vector<SplitMetrics> evaluateAll();

private:
  const Data &data;
  BatchEntry entry;
  MetricSums sums;
};

/// Runs the `train` entry, batch after batch.
class Stepper {
  Executor &executor;
  Call call;

public:
  /// `program` must train: see `requireTraining`.
  Stepper(Executor &executor, const Data &data, const schema::ProgramT &program, int trainIndex);

  /// Goes to step 0. Weights that `given` lacks are drawn from the seed.
  void start(const Weights &given);
  /// Takes one step. If it made something non-finite, says what. An index out of range throws.
  std::optional<std::string> advance();

  int64_t stepsPerEpoch() const { return order.stepsPerEpoch(); }
  int64_t skippedRows() const { return order.skippedRows(); }
  int64_t totalSteps() const { return total; }
  bool reads(schema::Role role) const { return call.findInput(role).has_value(); }

  /// With the executor's state, these decide all that follows.
  int64_t step = 0;
  Key key{};
  MetricSums sums;
  int64_t rowsDone = 0;

private:
  const Split &rows;
  BatchOrder order;
  int64_t seed;
  int trainIndex;
  int64_t total;
  std::vector<size_t> guards;
};

/// Throws unless the program has a dataset and training settings.
const schema::TrainingT &requireTraining(const schema::ProgramT &program, const Artifact &artifact);

} // namespace voltaic::rt
