// Gives each training step its rows, and the entry that is compiled for their shape.
#pragma once

#include "runtime/data/BatchQueue.h"
#include "runtime/data/Buckets.h"
#include "runtime/data/Repeats.h"

#include <deque>

namespace voltaic::rt {

/// There is an entry for each bucket of ragged rows, for a last batch that cannot be padded and,
/// with `dedup true`, for several numbers of distinct rows. All have the outputs of `train` in the
/// same places, but for their index checks.
class StepQueue {
public:
  struct Step {
    Call &call;
    const Rows &rows;
    std::span<const uint32_t> members;
    /// With the repeats that `members` leave out.
    int64_t batchRows;
  };

  /// `feeder` and `data` must outlive it. `receiver` gets the steps in order, whatever their entry.
  StepQueue(const Feeder &feeder, const Data &data, const schema::ProgramT &program,
            BatchQueue::Receiver receiver);
  StepQueue(const StepQueue &) = delete;

  int64_t stepsPerEpoch() const { return order.stepsPerEpoch(); }
  int64_t skippedRows() const { return order.skippedRows(); }

  const Call &anyCall() const { return entries.front().call; }
  /// For the inputs that stay the same from step to step.
  void setEverywhere(schema::Role role, double value);
  bool reads(schema::Role role) const;

  /// Its call has the counts of `dedup true`, but not yet the rows. Valid until the next.
  Step prepare(int64_t step);
  /// As for a `BatchQueue`.
  void submit(const Step &step);
  void finish();

  /// What becomes of the short last batches that are not padded.
  std::vector<std::string> notes;

private:
  struct Entry {
    Call call;
    const Rows *rows;
    bool takesPadding;
    int64_t capacity = batchCapacity(call);
    std::unique_ptr<BatchQueue> queue = nullptr;
  };

  void add(const Feeder &feeder, const EntryKey &key, const Rows &rows, bool takesPadding);
  void planLastBatch(const Feeder &feeder, const EntryKey &key, const Split &bucket, int64_t batch);
  /// The smallest that takes `count` of `rows`, or null.
  Entry *entryFor(const Rows &rows, int64_t count);
  void finishBefore(const Entry &entry);

  StepOrder order;
  BatchQueue::Receiver receiver;
  std::deque<Entry> entries;
  /// Empty without `dedup true`.
  std::map<const Rows *, DistinctRows> distinct;
  /// Those whose queues may hold steps, each once, with the oldest steps first.
  std::vector<Entry *> busy;
};

} // namespace voltaic::rt
