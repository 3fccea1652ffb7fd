#include "runtime/step/Stepper.h"

#include "runtime/data/Standardize.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"

namespace voltaic::rt {
namespace {

/// The Step port is an i32.
constexpr int64_t kMaxSteps = INT32_MAX;

int64_t countSteps(const schema::TrainingT &training, int64_t stepsPerEpoch) {
  const bool inEpochs = training.steps < 0;
  const int64_t count = inEpochs ? training.epochs : training.steps;
  const int64_t stepsEach = inEpochs ? stepsPerEpoch : 1;
  if (count < 0 || count > kMaxSteps / stepsEach)
    fail("cannot train for {} {}: a run has from 0 to {} steps", count,
         inEpochs ? "epochs" : "steps", kMaxSteps);
  return count * stepsEach;
}

EntryKey stepKey(const schema::ProgramT &program, int64_t bucketLength) {
  return EntryKey{EntryKind::Train}.inBucket(schema::inputsOf(*program.dataset), bucketLength);
}

bool dropsLastBatches(const Artifact &artifact, const schema::ProgramT &program, int64_t rows) {
  const bool takesWholeBatches = std::ranges::any_of(
      schema::bucketsOf(schema::inputsOf(*program.dataset)), [&](int64_t length) {
        return schema::takesWholeBatches(artifact.entry(stepKey(program, length)));
      });
  return schema::dropsLastBatch(*program.training, takesWholeBatches, rows);
}

} // namespace

Stepper::Stepper(Feeder &feeder, const Data &data, const schema::ProgramT &program, int trainIndex)
    : device(feeder.device), order(data.train, program.training->rows_per_step,
                                   program.dataset->shuffle, program.training->seed,
                                   dropsLastBatches(device.artifact(), program, data.train.size())),
      watchesLoss(program.training->patience > 0) {
  const schema::TrainingT &training = *program.training;
  const std::string &obstacle = device.artifact().entry({EntryKind::Train}).padding_obstacle;
  if (skippedRows() > 0)
    notes.push_back(fmt::format("each epoch leaves out {} that would make a short batch{}",
                                counted(skippedRows(), "row"),
                                obstacle.empty() ? "" : ", since " + obstacle));
  // Shuffled windows begin at random rows, so they fill every batch.
  const bool keepsShortBatch =
      skippedRows() == 0 && !(program.dataset->shuffle && data.train.windowStarts > 0);
  for (const BucketPart &part : bucketPartsOf(data.train)) {
    const EntryKey key = stepKey(program, part.length);
    const int64_t shortRows = keepsShortBatch ? part.split.size() % training.rows_per_step : 0;
    Bucket &bucket =
        buckets.emplace_back(Bucket{part.split.rows.get(), {device.artifact(), key, shortRows}});
    for (Call &call : bucket.calls.calls) {
      bindStatistics(call, data.preprocessing);
      queues[&call] = feeder.open(call, std::bind_front(&Stepper::receive, this));
    }
    if (shortRows > 0)
      explainLastBatch(key, part.split.size(), training.rows_per_step);
    if (bucket.calls.reads(schema::Role::RowCounts))
      bucket.distinct.emplace(*bucket.rows);
  }
  sums.emplace(buckets.front().calls.calls.front());
  state = {training.seed, trainIndex, countSteps(training, order.stepsPerEpoch()),
           order.stepsPerEpoch(), training.lr};
}

void Stepper::explainLastBatch(const EntryKey &key, int64_t rows, int64_t batch) {
  const Artifact &artifact = device.artifact();
  const std::string &reason = artifact.entry(key).padding_obstacle;
  const int64_t rest = rows % batch;
  if (reason.empty())
    return;
  if (artifact.has(key.shortBatch(rest)))
    notes.push_back(fmt::format("{}, so the last batch of {} has code of its own", reason,
                                counted(rest, "row")));
  else if (rows > batch)
    warn(fmt::format("{}, and there is no code for a last batch of {}, so it is filled up with the "
                     "rows before it; `drop_last true` leaves it out instead",
                     reason, counted(rest, "row")));
  else
    fail("{}, so the only batch cannot be padded from {} to {}, and {} has no code for that size; "
         "compile it again for this data",
         reason, counted(rest, "row"), batch, artifact.name());
}

bool Stepper::reads(schema::Role role) const {
  return std::ranges::any_of(buckets,
                             [&](const Bucket &bucket) { return bucket.calls.reads(role); });
}

void Stepper::start(const Weights &given) {
  state.start(device, given);
  state.initOptimizer(device);
  sums->take({});
  std::ranges::fill(sums->records, 0.0F);
  watchedLoss = {};
  divergence.reset();
}

Stepper::Step Stepper::prepare() {
  const auto [rows, ordered] = order.batchOf(state.step);
  Bucket &bucket = *std::ranges::find(buckets, rows, &Bucket::rows);
  Members batch = bucket.calls.fillUp(ordered);
  const int64_t batchRows = std::ssize(batch);
  Call &call = bucket.calls.select(batch, bucket.distinct);
  state.bind(call);
  return {call, *rows, batch, batchRows};
}

const Call &Stepper::nextCall() {
  const Step next = prepare();
  bindBatch(next.call, next.rows, next.members);
  return next.call;
}

void Stepper::finishBefore(const Call *call) {
  for (; !busy.empty() && busy.front() != call; busy.erase(busy.begin()))
    queues.at(busy.front())->finish();
}

std::optional<Divergence> Stepper::submit() {
  const Step next = prepare();
  state.advance();
  ++inFlight;
  rowsDone += next.batchRows;
  flopsDone += next.call.entry().flops;

  BatchQueue &queue = *queues.at(&next.call);
  if (!busy.empty() && busy.back() != &next.call) {
    // The device works on the previous queue while the host waits for this one's earlier steps.
    queues.at(busy.back())->flush();
    if (std::ranges::count(busy, &next.call) != 0) {
      finishBefore(&next.call);
      queue.finish();
      busy.erase(busy.begin());
    }
  }
  if (busy.empty() || busy.back() != &next.call)
    busy.push_back(&next.call);
  queue.submit(next.rows, next.members);
  return divergence ? wait() : std::nullopt;
}

std::optional<Divergence> Stepper::wait() {
  finishBefore(nullptr);
  return divergence;
}

void Stepper::receive(const Call &call, const Rows &rows, Members members) {
  finishBefore(&call);
  --inFlight;
  // The steps that were in flight behind a diverged one ran on its tensors, and are ignored.
  if (!divergence)
    divergence = state.collect(state.step - inFlight, call, rows, members, *sums);
  if (!divergence && watchesLoss) {
    const MetricSums::Mean loss = sums->lossIn(call);
    watchedLoss.sum += loss.sum;
    watchedLoss.weight += loss.weight;
  }
}

const schema::TrainingT &requireTraining(const schema::ProgramT &program,
                                         const Artifact &artifact) {
  if (!program.training || !program.dataset || program.training->rows_per_step <= 0)
    fail("{} can only infer, because its program has no `train` statement for the model",
         artifact.name());
  return *program.training;
}

} // namespace voltaic::rt
