// The training step at run time. The run loop and the C API both take their steps through this
// file, which is why the same batches give them the same weights.
#pragma once

#include "runtime/data/Repeats.h"
#include "runtime/exec/Device.h"
#include "runtime/step/Metrics.h"
#include "runtime/weights/Weights.h"
#include "schema/checkpoint_generated.h"

namespace voltaic::rt {

/// A step that made something NaN or infinite, and so left the tensors unusable.
struct Divergence {
  /// The step's number, counted from 1.
  int64_t step = 0;
  /// What is not finite: a tensor's name in backticks, or `the loss`.
  std::string culprit;

  std::string describe() const {
    return fmt::format("step {} made {} NaN or infinite", step, culprit);
  }
};

/// Together with the tensors on a device and the batches, this decides all later steps.
struct TrainState {
  /// Goes to step 0 with the `given` weights, and draws the others from the seed.
  void start(Device &device, const Weights &given);
  /// Must follow `start` once the weights are final, since an optimizer may begin from them.
  void initOptimizer(Device &device) const;

  /// Sets the scalar inputs of the next step.
  void bind(Call &call) const;
  /// Counts that step, and moves on to the key of the one after it.
  void advance();
  /// Checks the outputs of step `number`, and adds them to `sums` unless it diverged. Throws if an
  /// index was out of range. A device that works ahead delivers them several steps after `advance`.
  std::optional<Divergence> collect(int64_t number, const Call &finished, const Rows &rows,
                                    Members members, MetricSums &sums);

  /// These copy the step, the skips and the key to and from a checkpoint.
  void save(schema::LoopStateT &loop) const;
  void restore(const schema::LoopStateT &loop);

  int64_t seed = 0;
  /// The number of earlier `train` statements in the script. Each has a key of its own.
  int trainIndex = 0;
  /// A schedule reads these two. Without one, the step reads `lr`.
  int64_t totalSteps = 0, stepsPerEpoch = 0;
  float lr = 0;

  /// The steps begun, and how many of them `on_nonfinite skip` has skipped.
  int64_t step = 0, skippedSteps = 0;
  Key key{};
};

/// The specializations of the `train` entry for one bucket: for a full batch, for a last batch that
/// cannot be padded and, with `dedup true`, for several numbers of distinct rows. Their outputs lie
/// at the same ports, apart from the index checks.
class StepCalls {
public:
  /// Includes the specialization for `shortRows`, if the artifact has one.
  StepCalls(const Artifact &artifact, const EntryKey &full, int64_t shortRows);

  bool reads(schema::Role role) const;
  /// Returns the smallest call that takes that many rows, or null.
  Call *find(size_t rows);
  /// Returns `batch` if a call takes it. Otherwise it makes a full batch by adding the rows that
  /// precede it in memory, so `batch` must be the end of an epoch's order.
  Members fillUp(Members batch);
  /// Returns the call for a batch that one takes. With `distinct`, it first reduces `batch` to its
  /// distinct rows, and gives the call their counts.
  Call &select(Members &batch, std::optional<DistinctRows> &distinct);

  /// The call for a full batch comes first.
  std::vector<Call> calls;
};

} // namespace voltaic::rt
