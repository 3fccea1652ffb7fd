#include "runtime/train/StepQueue.h"

#include "runtime/abi/EntryNames.h"
#include "runtime/train/BatchEntry.h"

namespace voltaic::rt {
namespace {

bool stepsNeedWholeBatches(const Artifact &artifact, const schema::Fields &inputs) {
  return std::ranges::any_of(schema::bucketsOf(inputs), [&](int64_t length) {
    return needsWholeBatches(artifact, schema::bucketEntryName("train", inputs, length));
  });
}

} // namespace

StepQueue::StepQueue(const Feeder &feeder, const Data &data, const schema::ProgramT &program,
                     BatchQueue::Receiver receiver)
    : order(
          data.train, program.training->rows_per_step, program.dataset->shuffle,
          program.training->seed,
          stepsNeedWholeBatches(feeder.executor().artifact(), schema::inputsOf(*program.dataset))),
      receiver(std::move(receiver)) {
  const schema::Fields inputs = schema::inputsOf(*program.dataset);
  for (const BucketPart &part : bucketPartsOf(data.train)) {
    const Rows &rows = *part.split.rows;
    const std::string name = schema::bucketEntryName("train", inputs, part.length);
    add(feeder, name, rows);
    if (program.dataset->dedup != schema::Dedup::Training)
      continue;
    distinct.try_emplace(&rows, rows);
    for (const auto &entry : feeder.executor().artifact().manifest().entries)
      if (entry->name.starts_with(schema::fewerRowsPrefix(name)))
        add(feeder, entry->name, rows);
  }
  for (Entry &entry : entries)
    bindStatistics(entry.call, data.encoding);
}

void StepQueue::add(const Feeder &feeder, const std::string &name, const Rows &rows) {
  Entry &entry = entries.emplace_back(Entry{Call(feeder.executor().artifact(), name), &rows});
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

StepQueue::Entry &StepQueue::entryFor(const Rows &rows, int64_t count) {
  return *std::ranges::min_element(entries, {}, [&](const Entry &entry) {
    return entry.rows == &rows && entry.capacity >= count ? entry.capacity : INT64_MAX;
  });
}

StepQueue::Step StepQueue::prepare(int64_t step) {
  const auto [rows, batch] = order.batchOf(step);
  if (distinct.empty())
    return {entryFor(*rows, std::ssize(batch)).call, *rows, batch, std::ssize(batch)};
  DistinctRows &reducer = distinct.at(rows);
  const std::span<const uint32_t> members = reducer.of(batch);
  Call &call = entryFor(*rows, std::ssize(members)).call;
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
  Entry &entry = entryFor(step.rows, std::ssize(step.members));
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
