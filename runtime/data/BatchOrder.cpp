#include "runtime/data/BatchOrder.h"

namespace voltaic::rt {
namespace {

/// Returns draw number `index` of `key`, in [0, count). Scaling 64 bits keeps the bias below 2^-32.
size_t drawBelow(Key key, uint64_t index, size_t count) {
  const Key words = split(key, index);
  const __uint128_t bits = uint64_t{words[0]} << 32 | words[1];
  return static_cast<size_t>(bits * count >> 64);
}

} // namespace

void shuffle(std::span<uint32_t> items, Key key) {
  for (size_t count = items.size(); count > 1; --count)
    std::swap(items[count - 1], items[drawBelow(key, count - 1, count)]);
}

BatchOrder::BatchOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed,
                       bool skipsShortBatch)
    : split(split), rowsPerStep(rowsPerStep), shuffled(shuffled),
      steps(countBatches(split.size(), rowsPerStep,
                         skipsShortBatch && !(shuffled && split.windowStarts > 0))),
      key(streamKey(seed, Stream::Order)) {
  if (steps == 0)
    fail(
        "`drop_last true` leaves nothing to train on, as there are only {} rows for a batch of {}; "
        "lower `batch`",
        split.size(), rowsPerStep);
}

std::span<const uint32_t> BatchOrder::rowsOf(int64_t step) {
  if (shuffled && split.windowStarts > 0) {
    order.resize(rowsPerStep);
    for (int64_t row = 0; row < rowsPerStep; ++row)
      order[row] = split.members.front() + drawBelow(rt::split(key, step), row, split.windowStarts);
    return order;
  }
  if (shuffled && epoch != step / stepsPerEpoch()) {
    order = split.members;
    epoch = step / stepsPerEpoch();
    shuffle(order, rt::split(key, epoch));
  }
  const int64_t first = step % stepsPerEpoch() * rowsPerStep;
  return Members(shuffled ? order : split.members)
      .subspan(first, std::min(rowsPerStep, split.size() - first));
}

} // namespace voltaic::rt
