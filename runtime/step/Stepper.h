// Takes training steps over a dataset's batches, with several in flight where the device allows.
#pragma once

#include "runtime/data/Buckets.h"
#include "runtime/step/TrainState.h"

#include <deque>

namespace voltaic::rt {

/// A device may run steps before earlier ones have been checked and summed. So `wait` must come
/// before any use of `sums` or of the device.
class Stepper {
public:
  /// `feeder` and `data` must outlive it, and `program` must pass `requireTraining`.
  Stepper(Feeder &feeder, const Data &data, const schema::ProgramT &program, int trainIndex);
  Stepper(const Stepper &) = delete;

  /// Goes to step 0. Weights that `given` lacks are drawn from the seed.
  void start(const Weights &given);
  /// `submit` begins one step, and `wait` completes all that were begun. Both return the first step
  /// that is known to have diverged, after which only `start` helps, and throw for a bad index.
  std::optional<Divergence> submit();
  std::optional<Divergence> wait();
  bool isIdle() const { return inFlight == 0; }
  /// Returns the call that `submit` would make, with its batch bound.
  const Call &nextCall();

  int64_t skippedRows() const { return order.skippedRows(); }
  bool reads(schema::Role role) const;

  TrainState state;
  std::optional<MetricSums> sums;
  /// If early stopping is on, the training loss since its last check.
  MetricSums::Mean watchedLoss;
  int64_t rowsDone = 0, flopsDone = 0;
  /// Lines for the user on what becomes of short last batches that are not padded.
  std::vector<std::string> notes;

private:
  struct Bucket {
    const Rows *rows;
    StepCalls calls;
    std::optional<DistinctRows> distinct = {};
  };
  struct Step {
    Call &call;
    const Rows &rows;
    Members members;
    /// The size of the batch before `dedup true` removed its repeats.
    int64_t batchRows;
  };

  void explainLastBatch(const EntryKey &key, int64_t rows, int64_t batch);
  Step prepare();
  void receive(const Call &call, const Rows &rows, Members members);
  /// Finishes the queues whose steps are older than those of `call`.
  void finishBefore(const Call *call);

  Device &device;
  StepOrder order;
  bool watchesLoss;
  std::deque<Bucket> buckets;
  std::map<const Call *, std::unique_ptr<BatchQueue>> queues;
  /// The calls whose queues may hold steps, each listed once, with the oldest steps first.
  std::vector<const Call *> busy;
  int64_t inFlight = 0;
  std::optional<Divergence> divergence;
};

/// Throws unless the program has a dataset and training settings.
const schema::TrainingT &requireTraining(const schema::ProgramT &program, const Artifact &artifact);

} // namespace voltaic::rt
