// Ragged rows, grouped by length so that a batch is padded only to its bucket.
#pragma once

#include "runtime/data/BatchOrder.h"

namespace voltaic::rt {

constexpr int64_t kMaxSequenceLength = 1 << 16;

/// Each bucket is compiled separately, so there are few, and each must save this much work.
constexpr size_t kMaxChosenBuckets = 6;
constexpr int kMinBucketSavingPercent = 10;

/// The length of the smallest bucket that the planner would give a sequence.
int64_t roundedLength(int64_t length);

/// The bucket lengths that leave the fewest positions to compute in an epoch, short last batches
/// included. They follow from these arguments alone, because they decide the order of the rows.
std::vector<int64_t> chooseBuckets(std::span<const int32_t> lengths, int64_t batch);

/// What the target of ragged rows holds.
enum class RaggedTarget { None, ForEachRow, ForEachToken, TheInput };

/// Fills in the rows' `buckets` and `places`. No row may be longer than the last of `lengths`.
void sortIntoBuckets(Rows &rows, const std::vector<int64_t> &lengths, RaggedTarget target);

/// The members of a split that lie in one bucket.
struct BucketPart {
  /// The bucket's length, or 0 if the rows are not ragged.
  int64_t length = 0;
  /// This split selects from the bucket's own padded rows.
  Split split;
  /// Where each member stands in the whole split. Empty if this is the whole split.
  std::vector<uint32_t> positions = {};

  size_t positionOf(size_t member) const { return positions.empty() ? member : positions[member]; }
};

/// Divides a split by bucket, from the shortest, and leaves out the empty buckets.
std::vector<BucketPart> bucketPartsOf(const Split &split);

/// A `BatchOrder` for rows that may be ragged. An epoch's rows go to their buckets in order, and a
/// bucket makes a step as soon as it has a full batch. The short batches come last.
class StepOrder {
public:
  struct Batch {
    const Rows *rows;
    Members members;
  };

  StepOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed,
            bool skipsShortBatches = false);

  int64_t stepsPerEpoch() const { return steps; }
  int64_t skippedRows() const { return skipped; }
  /// The result is valid until the next call.
  Batch batchOf(int64_t step);

private:
  void deal(Members members);

  const Rows &rows;
  size_t rowsPerStep;
  /// For ragged rows, each batch of this order is a whole epoch.
  BatchOrder order;
  int64_t steps, skipped;
  int64_t epoch = -1;
  std::vector<std::vector<uint32_t>> dealt;
  std::vector<Batch> batches;
};

} // namespace voltaic::rt
