#include "runtime/train/BatchEntry.h"

#include "runtime/core/Error.h"

namespace voltaic::rt {

bool needsWholeBatches(const Artifact &artifact, std::string_view entry) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return program && std::ranges::count(program->whole_batch_entries, entry) != 0;
}

BatchEntry::BatchEntry(Executor &executor, std::string entryName, int64_t seed)
    : executor(executor), name(std::move(entryName)), key(streamKey(seed, Stream::Evaluation)) {
  Call full(executor.artifact(), name);
  capacity = batchCapacity(full);
  calls.emplace(capacity, std::move(full));
}

Call &BatchEntry::callFor(int64_t rows) {
  const Artifact &artifact = executor.artifact();
  if (rows == capacity || !needsWholeBatches(artifact, name))
    return calls.at(capacity);
  const std::string shortName = schema::shortEntryName(name, rows);
  if (std::ranges::count(artifact.manifest().entries, shortName, &schema::EntryT::name) == 0)
    fail("the rows of a batch interact in `{}`, so it cannot pad a last batch of {} to {}, and {} "
         "has no code for that size; give it a multiple of {} rows, or use `voltaic run` on files "
         "that exist when it starts",
         name, rows, capacity, artifact.name(), capacity);
  return calls.try_emplace(rows, artifact, shortName).first->second;
}

void BatchEntry::prepare(const Split &split) {
  if (const int64_t rest = split.size() % capacity; rest != 0)
    callFor(rest);
}

void BatchEntry::run(const Split &split, const schema::EncodingT &encoding,
                     const std::function<void(const Call &, int64_t)> &take) {
  BatchOrder order(split, capacity, /*shuffled=*/false, 0);
  for (int64_t batch = 0; batch < order.stepsPerEpoch(); ++batch) {
    const std::span<const uint32_t> members = order.rowsOf(batch);
    Call &call = callFor(std::ssize(members));
    call.setKey(key);
    bindStatistics(call, encoding);
    bindBatch(call, *split.rows, members);
    executor.run(call);
    checkIndices(call, split.rows.get(), members);
    take(call, std::ssize(members));
  }
}

} // namespace voltaic::rt
