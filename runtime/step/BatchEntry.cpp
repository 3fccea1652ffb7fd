#include "runtime/step/BatchEntry.h"

#include "runtime/data/BatchOrder.h"
#include "runtime/data/Standardize.h"

namespace voltaic::rt {

BatchEntry::BatchEntry(Feeder &feeder, const EntryKey &full, int64_t seed, Take take)
    : feeder(feeder), full(full), key(streamKey(seed, Stream::Evaluation)), take(std::move(take)),
      capacity(batchCapacity(add(Call(feeder.device.artifact(), full)).call)) {}

BatchEntry::Sized &BatchEntry::add(Call call) {
  const int64_t rows = batchCapacity(call);
  Sized &sized = sizes.emplace(rows, Sized{std::move(call)}).first->second;
  sized.call.setKey(key);
  sized.queue =
      feeder.open(sized.call, [this](const Call &done, const Rows &source, Members members) {
        checkIndices(done, &source, members);
        take(done, std::ssize(members));
      });
  return sized;
}

BatchEntry::Sized &BatchEntry::entryFor(int64_t rows) {
  const Artifact &artifact = feeder.device.artifact();
  if (const auto found = sizes.find(pads() ? capacity : rows); found != sizes.end())
    return found->second;
  if (!artifact.has(full.shortBatch(rows)))
    fail("{}, so `{}` cannot pad a last batch of {} to {}, and {} "
         "has no code for that size; give it a multiple of {} rows, or use `voltaic run` on files "
         "that exist when it starts",
         fullCall().entry().padding_obstacle, fullCall().entry().name, rows, capacity,
         artifact.name(), capacity);
  return add(Call(artifact, full.shortBatch(rows)));
}

bool BatchEntry::pads() const { return !takesWholeBatches(fullCall().entry()); }

void BatchEntry::prepare(const Split &split) {
  if (const int64_t rest = split.size() % capacity; rest != 0)
    entryFor(rest);
}

void BatchEntry::run(const Split &split, const schema::PreprocessingT &preprocessing) {
  BatchOrder order(split, capacity, /*shuffled=*/false, 0);
  Sized *current = nullptr;
  for (int64_t batch = 0; batch < order.stepsPerEpoch(); ++batch) {
    const Members members = order.rowsOf(batch);
    if (Sized &sized = entryFor(std::ssize(members)); &sized != current) {
      if (current)
        current->queue->finish();
      current = &sized;
      bindStatistics(sized.call, preprocessing);
    }
    current->queue->submit(*split.rows, members);
  }
  if (current)
    current->queue->finish();
}

} // namespace voltaic::rt
