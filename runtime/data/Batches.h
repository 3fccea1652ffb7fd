// Which rows a step sees, and how they reach an entry's ports.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Executor.h"

namespace voltaic::rt {

/// Fisher-Yates, with one draw from `key` for each position.
void shuffle(std::span<uint32_t> items, Key key);

/// The rows of each training step: a pure function of the seed and the step.
class BatchOrder {
public:
  /// Shuffled windows begin at random rows, and always fill the batch.
  BatchOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed,
             bool skipsShortBatch = false);

  int64_t stepsPerEpoch() const { return steps; }
  /// The rows that each epoch leaves out.
  int64_t skippedRows() const { return std::max<int64_t>(split.size() - steps * rowsPerStep, 0); }
  /// `step` counts from 0. An epoch's last batch may be short. Valid until the next call.
  std::span<const uint32_t> rowsOf(int64_t step);

private:
  const Split &split;
  int64_t rowsPerStep;
  bool shuffled;
  int64_t steps;
  Key key;
  int64_t epoch = -1;
  std::vector<uint32_t> order;
};

/// The rows that a call takes at once.
int64_t batchCapacity(const Call &call);

[[noreturn]] void failToFit(const schema::EntryT &entry);

/// Calls `visit` with each Input and Target port and its feed. Throws if one does not fit the
/// other.
void forEachFeed(const schema::EntryT &entry, const Rows &rows,
                 const std::function<void(size_t port, const Feed &)> &visit);

/// Sets the Input, Target and LiveRows ports. Rows past the last member are zero. The call may be
/// left pointing into `rows`.
void bindBatch(Call &call, const Rows &rows, std::span<const uint32_t> members);

/// Sets the InputMean and InputDeviation ports.
void bindStatistics(Call &call, const schema::EncodingT &encoding);

/// After the call has run: throws if an index was out of range, naming the row where `rows` are
/// given and one is to blame.
void checkIndices(const Call &call, const Rows *rows = nullptr,
                  std::span<const uint32_t> members = {});

} // namespace voltaic::rt
