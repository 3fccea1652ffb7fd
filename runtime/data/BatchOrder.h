// Decides which rows each training step sees.
#pragma once

#include "runtime/data/Data.h"

namespace voltaic::rt {

/// Shuffles by Fisher-Yates, with one draw from `key` for each position.
void shuffle(std::span<uint32_t> items, Key key);

/// The number of batches that `rows` make, if a short last one is kept or skipped.
inline int64_t countBatches(int64_t rows, int64_t batch, bool skipsShortBatch) {
  return (rows + (skipsShortBatch ? 0 : batch - 1)) / batch;
}

/// Gives the rows of each training step, as a pure function of the seed and the step.
class BatchOrder {
public:
  /// Shuffled windows begin at random rows, and always fill the batch.
  BatchOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed,
             bool skipsShortBatch = false);

  int64_t stepsPerEpoch() const { return steps; }
  /// The rows that each epoch leaves out.
  int64_t skippedRows() const { return std::max<int64_t>(split.size() - steps * rowsPerStep, 0); }
  /// Steps count from 0, and an epoch's last batch may be short. It is valid until the next call.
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

} // namespace voltaic::rt
