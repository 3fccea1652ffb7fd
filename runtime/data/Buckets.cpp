#include "runtime/data/Buckets.h"

#include "runtime/support/Buffer.h"
#include "runtime/support/Error.h"

#include <map>

namespace voltaic::rt {
namespace {

/// The best way found to put the rows up to some length into a given number of buckets.
struct Partition {
  int64_t positions = 0;
  std::vector<int64_t> lengths = {};
};

/// Copies the rows `members` of a ragged array, and pads each to `length`.
Feed paddedRows(const Feed &flat, std::span<const int64_t> starts, Members members, int64_t length,
                int32_t padding) {
  std::vector<int32_t> values(members.size() * length, padding);
  for (size_t row = 0; row < members.size(); ++row)
    flat.array->copy(starts[members[row]], starts[members[row] + 1] - starts[members[row]],
                     &values[row * length]);
  return Feed(Array{{std::ssize(members), length}, std::move(values)});
}

Feed selectedRows(const Array &array, Members members) {
  Array selected{array.shape, {}};
  selected.shape[0] = std::ssize(members);
  std::visit(
      [&]<typename T>(const std::vector<T> &all) {
        const int64_t width = array.rowWidth();
        auto &values = selected.values.emplace<std::vector<T>>();
        for (const uint32_t row : members)
          std::copy_n(&all[row * width], width, std::back_inserter(values));
      },
      array.values);
  return Feed(std::move(selected));
}

} // namespace

int64_t roundedLength(int64_t length) {
  // Rounding up fills whole vectors, and leaves room for an input a little longer than any so far.
  constexpr int64_t kMultiple = 8;
  return (length + kMultiple - 1) / kMultiple * kMultiple;
}

std::vector<int64_t> chooseBuckets(std::span<const int32_t> lengths, int64_t batch) {
  std::map<int64_t, int64_t> counts;
  for (const int32_t length : lengths)
    ++counts[roundedLength(length)];
  std::vector<int64_t> ends{0}, rowsUpTo{0};
  for (const auto &[length, count] : counts) {
    ends.push_back(length);
    rowsUpTo.push_back(rowsUpTo.back() + count);
  }
  const auto positions = [&](size_t after, size_t end) {
    return (rowsUpTo[end] - rowsUpTo[after] + batch - 1) / batch * batch * ends[end];
  };

  std::vector<Partition> best(ends.size());
  for (size_t end = 1; end < ends.size(); ++end)
    best[end] = {positions(0, end), {ends[end]}};
  for (size_t buckets = 1; buckets < kMaxChosenBuckets; ++buckets) {
    std::vector<Partition> next = best;
    for (size_t end = 2; end < ends.size(); ++end)
      for (size_t after = 1; after < end; ++after)
        if (const int64_t total = best[after].positions + positions(after, end);
            total < next[end].positions) {
          next[end].positions = total;
          next[end].lengths = best[after].lengths;
          next[end].lengths.push_back(ends[end]);
        }
    if (100 * next.back().positions > (100 - kMinBucketSavingPercent) * best.back().positions)
      break;
    best = std::move(next);
  }
  return best.back().lengths;
}

void sortIntoBuckets(Rows &rows, const std::vector<int64_t> &lengths, RaggedTarget target) {
  std::vector<std::vector<uint32_t>> members(lengths.size());
  std::vector<int64_t> starts{0};
  uint64_t padded = 0;
  for (const int32_t length : rows.lengths()) {
    const size_t bucket = std::ranges::lower_bound(lengths, length) - lengths.begin();
    rows.places.push_back(
        {static_cast<uint32_t>(bucket), static_cast<uint32_t>(members[bucket].size())});
    members[bucket].push_back(starts.size() - 1);
    starts.push_back(starts.back() + length);
    padded += lengths[bucket];
  }
  requireMemory(padded * sizeof(int32_t) * (target == RaggedTarget::ForEachToken ? 2 : 1),
                rows.origin + ", padded to its buckets,");

  for (size_t bucket = 0; bucket < lengths.size(); ++bucket) {
    const std::vector<uint32_t> &own = members[bucket];
    Rows part{
        rows.origin,
        {paddedRows(rows.inputs.back(), starts, own, lengths[bucket], schema::kPaddingToken)}};
    part.paddedLength = lengths[bucket];
    if (target == RaggedTarget::ForEachRow)
      part.target = selectedRows(*rows.target.array, own);
    else if (target == RaggedTarget::ForEachToken)
      part.target = paddedRows(rows.target, starts, own, lengths[bucket], kIgnoredLabel);
    else if (target == RaggedTarget::TheInput)
      part.target = part.inputs.front();
    for (const uint32_t row : own)
      part.lines.push_back(rows.lines[row]);
    rows.buckets.push_back(std::make_shared<Rows>(std::move(part)));
  }
}

std::vector<BucketPart> bucketPartsOf(const Split &split) {
  if (split.size() == 0)
    return {};
  if (split.rows->buckets.empty())
    return {{0, split}};
  std::vector<BucketPart> parts;
  for (const auto &bucket : split.rows->buckets)
    parts.push_back({bucket->paddedLength, {bucket, {}}});
  for (uint32_t position = 0; position < split.size(); ++position) {
    const auto [bucket, row] = split.rows->places[split.members[position]];
    parts[bucket].split.members.push_back(row);
    parts[bucket].positions.push_back(position);
  }
  std::erase_if(parts, [](const BucketPart &part) { return part.split.size() == 0; });
  return parts;
}

StepOrder::StepOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed,
                     bool skipsShortBatches)
    : rows(*split.rows), rowsPerStep(rowsPerStep),
      order(split, rows.buckets.empty() ? rowsPerStep : split.size(), shuffled, seed,
            skipsShortBatches),
      steps(order.stepsPerEpoch()), skipped(order.skippedRows()), dealt(rows.buckets.size()) {
  if (rows.buckets.empty())
    return;
  steps = 0;
  for (const BucketPart &part : bucketPartsOf(split)) {
    steps += countBatches(part.split.size(), rowsPerStep, skipsShortBatches);
    skipped += skipsShortBatches ? part.split.size() % rowsPerStep : 0;
  }
  if (steps == 0)
    fail("`drop_last true` leaves nothing to train on, as no bucket has {} rows; lower `batch`, or "
         "give fewer `buckets`",
         rowsPerStep);
  for (size_t bucket = 0; bucket < dealt.size(); ++bucket)
    dealt[bucket].reserve(rows.buckets[bucket]->count());
}

void StepOrder::deal(Members members) {
  batches.clear();
  for (std::vector<uint32_t> &own : dealt)
    own.clear();
  // `dealt` has room for every row, so these spans stay valid.
  const auto addBatch = [&](size_t bucket, size_t count) {
    batches.push_back({rows.buckets[bucket].get(), std::span(dealt[bucket]).last(count)});
  };
  for (const uint32_t member : members) {
    const auto [bucket, row] = rows.places[member];
    dealt[bucket].push_back(row);
    if (dealt[bucket].size() % rowsPerStep == 0)
      addBatch(bucket, rowsPerStep);
  }
  for (size_t bucket = 0; bucket < dealt.size(); ++bucket)
    if (const size_t rest = dealt[bucket].size() % rowsPerStep; rest != 0)
      addBatch(bucket, rest);
}

StepOrder::Batch StepOrder::batchOf(int64_t step) {
  if (rows.buckets.empty())
    return {&rows, order.rowsOf(step)};
  if (epoch != step / steps) {
    epoch = step / steps;
    deal(order.rowsOf(epoch));
  }
  return batches[step % steps];
}

} // namespace voltaic::rt
