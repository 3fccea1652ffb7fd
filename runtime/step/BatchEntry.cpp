#include "runtime/step/BatchEntry.h"

#include "runtime/support/Error.h"

namespace voltaic::rt {

bool needsWholeBatches(const Artifact &artifact, std::string_view entry) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return program && std::ranges::count(program->whole_batch_entries, entry) != 0;
}

std::string whyWholeBatches(const Artifact &artifact, std::string_view entry) {
  const auto &reasons = artifact.manifest().program->whole_batch_reasons;
  const auto found = std::ranges::find(reasons, entry, &schema::SettingT::name);
  return found == reasons.end() ? "the rows of a batch interact" : (*found)->value;
}

bool hasShortEntry(const Artifact &artifact, std::string_view entry, int64_t rows) {
  return std::ranges::count(artifact.manifest().entries, schema::shortEntryName(entry, rows),
                            &schema::EntryT::name) != 0;
}

BatchEntry::BatchEntry(const Feeder &feeder, std::string entryName, int64_t seed, Take take)
    : feeder(feeder), name(std::move(entryName)), key(streamKey(seed, Stream::Evaluation)),
      take(std::move(take)),
      capacity(batchCapacity(add(Call(feeder.executor().artifact(), name)).call)) {}

BatchEntry::Sized &BatchEntry::add(Call call) {
  const int64_t rows = batchCapacity(call);
  Sized &sized = sizes.emplace(rows, Sized{std::move(call)}).first->second;
  sized.call.setKey(key);
  sized.queue = feeder.open(
      sized.call, [this](const Call &done, const Rows &source, std::span<const uint32_t> members) {
        checkIndices(done, &source, members);
        take(done, std::ssize(members));
      });
  return sized;
}

BatchEntry::Sized &BatchEntry::entryFor(int64_t rows) {
  const Artifact &artifact = feeder.executor().artifact();
  if (const auto found = sizes.find(needsWholeBatches(artifact, name) ? rows : capacity);
      found != sizes.end())
    return found->second;
  if (!hasShortEntry(artifact, name, rows))
    fail("{}, so `{}` cannot pad a last batch of {} to {}, and {} "
         "has no code for that size; give it a multiple of {} rows, or use `voltaic run` on files "
         "that exist when it starts",
         whyWholeBatches(artifact, name), name, rows, capacity, artifact.name(), capacity);
  return add(Call(artifact, schema::shortEntryName(name, rows)));
}

bool BatchEntry::pads() const { return !needsWholeBatches(feeder.executor().artifact(), name); }

void BatchEntry::prepare(const Split &split) {
  if (const int64_t rest = split.size() % capacity; rest != 0)
    entryFor(rest);
}

void BatchEntry::run(const Split &split, const schema::EncodingT &encoding) {
  BatchOrder order(split, capacity, /*shuffled=*/false, 0);
  Sized *current = nullptr;
  for (int64_t batch = 0; batch < order.stepsPerEpoch(); ++batch) {
    const std::span<const uint32_t> members = order.rowsOf(batch);
    if (Sized &sized = entryFor(std::ssize(members)); &sized != current) {
      if (current)
        current->queue->finish();
      current = &sized;
      bindStatistics(sized.call, encoding);
    }
    current->queue->submit(*split.rows, members);
  }
  if (current)
    current->queue->finish();
}

} // namespace voltaic::rt
