#include "runtime/step/StepQueue.h"

#include "runtime/abi/Entries.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"

namespace voltaic::rt {
namespace {

bool dropsLastBatches(const Artifact &artifact, const schema::ProgramT &program,
                      const Split &rows) {
  const schema::Fields inputs = schema::inputsOf(*program.dataset);
  const bool takesWholeBatches =
      std::ranges::any_of(schema::bucketsOf(inputs), [&](int64_t length) {
        return schema::takesWholeBatches(
            artifact.entry(EntryKey{EntryKind::Train}.inBucket(inputs, length)));
      });
  return schema::dropsLastBatch(*program.training, takesWholeBatches, rows.size());
}

} // namespace

StepQueue::StepQueue(const Feeder &feeder, const Data &data, const schema::ProgramT &program,
                     BatchQueue::Receiver receiver)
    : order(data.train, program.training->rows_per_step, program.dataset->shuffle,
            program.training->seed,
            dropsLastBatches(feeder.executor().artifact(), program, data.train)),
      receiver(std::move(receiver)) {
  const schema::Fields inputs = schema::inputsOf(*program.dataset);
  const Artifact &artifact = feeder.executor().artifact();
  const bool fillsEveryBatch = program.dataset->shuffle && data.train.windowStarts > 0;
  const std::string &obstacle = artifact.entry({EntryKind::Train}).padding_obstacle;
  if (skippedRows() > 0)
    notes.push_back(fmt::format("each epoch leaves out {} that would make a short batch{}",
                                counted(skippedRows(), "row"),
                                obstacle.empty() ? "" : ", since " + obstacle));
  for (const BucketPart &part : bucketPartsOf(data.train)) {
    const Rows &rows = *part.split.rows;
    const EntryKey key = EntryKey{EntryKind::Train}.inBucket(inputs, part.length);
    add(feeder, key, rows, !takesWholeBatches(artifact.entry(key)));
    if (!fillsEveryBatch && skippedRows() == 0)
      planLastBatch(feeder, key, part.split, program.training->rows_per_step);
    if (program.dataset->dedup != schema::Dedup::Training)
      continue;
    distinct.try_emplace(&rows, rows);
    for (const auto &entry : artifact.manifest().entries)
      if (schema::keyOf(*entry) == key.distinctRows(entry->rows))
        add(feeder, schema::keyOf(*entry), rows, /*takesPadding=*/true);
  }
  for (Entry &entry : entries)
    bindStatistics(entry.call, data.encoding);
}

void StepQueue::planLastBatch(const Feeder &feeder, const EntryKey &key, const Split &bucket,
                              int64_t batch) {
  const Artifact &artifact = feeder.executor().artifact();
  const int64_t rest = bucket.size() % batch;
  const bool hasCode = artifact.has(key.shortBatch(rest));
  if (hasCode)
    add(feeder, key.shortBatch(rest), *bucket.rows, /*takesPadding=*/false);
  const std::string &reason = artifact.entry(key).padding_obstacle;
  if (rest == 0 || reason.empty())
    return;
  if (hasCode)
    notes.push_back(fmt::format("{}, so the last batch of {} has code of its own", reason,
                                counted(rest, "row")));
  else if (bucket.size() > batch)
    warn(fmt::format("{}, and there is no code for a last batch of {}, so it is filled up with the "
                     "rows before it; `drop_last true` leaves it out instead",
                     reason, counted(rest, "row")));
  else
    fail("{}, so the only batch cannot be padded from {} to {}, and {} has no code for that size; "
         "compile it again for this data",
         reason, counted(rest, "row"), batch, artifact.name());
}

void StepQueue::add(const Feeder &feeder, const EntryKey &key, const Rows &rows,
                    bool takesPadding) {
  Entry &entry =
      entries.emplace_back(Entry{Call(feeder.executor().artifact(), key), &rows, takesPadding});
  entry.queue = feeder.open(entry.call, [this, &entry](const Call &done, const Rows &source,
                                                       std::span<const uint32_t> members) {
    finishBefore(entry);
    receiver(done, source, members);
  });
}

void StepQueue::setEverywhere(schema::Role role, double value) {
  for (Entry &entry : entries)
    entry.call.set(role, value);
}

bool StepQueue::reads(schema::Role role) const {
  return std::ranges::any_of(
      entries, [&](const Entry &entry) { return entry.call.findInput(role).has_value(); });
}

StepQueue::Entry *StepQueue::entryFor(const Rows &rows, int64_t count) {
  Entry *smallest = nullptr;
  for (Entry &entry : entries)
    if (entry.rows == &rows &&
        (entry.capacity == count || (entry.takesPadding && entry.capacity > count)) &&
        (!smallest || entry.capacity < smallest->capacity))
      smallest = &entry;
  return smallest;
}

StepQueue::Step StepQueue::prepare(int64_t step) {
  auto [rows, batch] = order.batchOf(step);
  Entry *entry = entryFor(*rows, std::ssize(batch));
  if (!entry) {
    batch = order.fillUp(batch);
    entry = entryFor(*rows, std::ssize(batch));
  }
  if (distinct.empty())
    return {entry->call, *rows, batch, std::ssize(batch)};
  DistinctRows &reducer = distinct.at(rows);
  const std::span<const uint32_t> members = reducer.of(batch);
  Call &call = entryFor(*rows, std::ssize(members))->call;
  const std::span<float> counts = call.input<float>(*call.findInput(schema::Role::RowCounts));
  std::ranges::fill(counts, 0.0F);
  std::ranges::transform(reducer.counts(), counts.begin(),
                         [](uint32_t count) { return static_cast<float>(count); });
  return {call, *rows, members, std::ssize(batch)};
}

void StepQueue::finishBefore(const Entry &entry) {
  while (busy.front() != &entry) {
    busy.front()->queue->finish();
    busy.erase(busy.begin());
  }
}

void StepQueue::submit(const Step &step) {
  Entry &entry = *entryFor(step.rows, std::ssize(step.members));
  if (!busy.empty() && busy.back() != &entry) {
    // The device works on these while the host waits for the entry's earlier steps.
    busy.back()->queue->send();
    if (std::ranges::count(busy, &entry) != 0) {
      finishBefore(entry);
      entry.queue->finish();
      busy.erase(busy.begin());
    }
  }
  if (busy.empty() || busy.back() != &entry)
    busy.push_back(&entry);
  entry.queue->submit(step.rows, step.members);
}

void StepQueue::finish() {
  for (; !busy.empty(); busy.erase(busy.begin()))
    busy.front()->queue->finish();
}

} // namespace voltaic::rt
