#include "runtime/step/Stepper.h"

#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <cmath>

namespace voltaic::rt {
namespace {

using schema::Role;

constexpr std::string_view kLoss = "loss";
/// The Step port is an i32.
constexpr int64_t kMostSteps = INT32_MAX;

int64_t countSteps(const schema::TrainingT &training, int64_t stepsPerEpoch) {
  const bool inEpochs = training.steps < 0;
  const int64_t count = inEpochs ? training.epochs : training.steps;
  const int64_t stepsEach = inEpochs ? stepsPerEpoch : 1;
  if (count < 0 || count > kMostSteps / stepsEach)
    fail("cannot train for {} {}: a run has from 0 to {} steps", count,
         inEpochs ? "epochs" : "steps", kMostSteps);
  return count * stepsEach;
}

/// The double with the digits that identify `value`, so that 0.001 is not logged as 0.00100000005.
double withShortestDigits(float value) { return *parseNumber<double>(fmt::format("{}", value)); }

} // namespace

MetricSums::MetricSums(const Call &call) : call(call) {
  for (size_t port = 0; port < call.entry().outputs.size(); ++port) {
    const schema::PortT &sum = *call.entry().outputs[port];
    if (sum.role == Role::Record)
      recordPorts.push_back(port);
    if (sum.role != Role::MetricSum)
      continue;
    const auto weight = call.findOutput(Role::MetricWeight, sum.name);
    if (!weight)
      fail("the artifact's metric `{}` has no weight", sum.name);
    ports.emplace_back(port, *weight);
    means.push_back({sum.name});
  }
  records.resize(recordPorts.size());
}

void MetricSums::add(const Call &finished) {
  for (size_t index = 0; index < means.size(); ++index) {
    means[index].sum += finished.number(ports[index].first);
    means[index].weight += finished.number(ports[index].second);
  }
  for (size_t index = 0; index < records.size(); ++index) {
    // Processors disagree on the bits of a NaN, and this one may go into a checkpoint.
    const double value = finished.number(recordPorts[index]);
    records[index] = std::isnan(value) ? NAN : static_cast<float>(value);
  }
}

SplitMetrics MetricSums::take(std::string split) {
  SplitMetrics result{std::move(split), {}};
  for (Mean &mean : means) {
    if (mean.weight != 0)
      result.metrics.push_back({mean.name, mean.sum / mean.weight});
    mean.sum = mean.weight = 0;
  }
  for (size_t index = 0; index < records.size(); ++index)
    result.metrics.push_back(
        {call.entry().outputs[recordPorts[index]]->name, withShortestDigits(records[index])});
  return result;
}

MetricSums::Mean MetricSums::lossIn(const Call &finished) const {
  for (size_t index = 0; index < means.size(); ++index)
    if (means[index].name == kLoss)
      return {{}, finished.number(ports[index].first), finished.number(ports[index].second)};
  return {};
}

double lossOf(const SplitMetrics &metrics) {
  const auto found = std::ranges::find(metrics.metrics, kLoss, &Metric::name);
  return found == metrics.metrics.end() ? NAN : found->value;
}

Stepper::Stepper(const Feeder &feeder, const Data &data, const schema::ProgramT &program,
                 int trainIndex)
    : executor(feeder.executor()),
      queue(feeder, data, program, std::bind_front(&Stepper::receive, this)), sums(queue.anyCall()),
      seed(program.training->seed), trainIndex(trainIndex),
      total(countSteps(*program.training, queue.stepsPerEpoch())),
      watchesLoss(program.training->patience > 0) {
  queue.setEverywhere(Role::TotalSteps, static_cast<double>(total));
  queue.setEverywhere(Role::StepsPerEpoch, static_cast<double>(stepsPerEpoch()));
  queue.setEverywhere(Role::LearningRate, program.training->lr);
  const Call &call = queue.anyCall();
  for (size_t port = 0; port < call.entry().outputs.size(); ++port)
    if (call.entry().outputs[port]->role == Role::NonFinite)
      guards.push_back(port);
  // Only a step that skips has no guards. In any other, this name is free for a `record`.
  if (guards.empty())
    skipPort = call.findOutput(Role::MetricSum, "skipped");
}

void Stepper::start(const Weights &given) {
  setWeights(executor, given, seed);
  const Key own = split(streamKey(seed, Stream::Training), trainIndex);
  Call initialise(executor.artifact(), schema::EntryKind::InitOptimizer);
  initialise.setKey(split(own, 1));
  executor.run(initialise);
  key = split(own, 0);
  step = skippedSteps = 0;
  sums.take({});
  std::ranges::fill(sums.records, 0.0F);
  watchedLoss = {};
  divergence.reset();
}

StepQueue::Step Stepper::prepare() {
  const StepQueue::Step next = queue.prepare(step);
  next.call.set(Role::Step, static_cast<double>(step));
  next.call.setKey(split(key, 1));
  return next;
}

const Call &Stepper::nextCall() {
  const StepQueue::Step next = prepare();
  bindBatch(next.call, next.rows, next.members);
  return next.call;
}

std::optional<Divergence> Stepper::advance() {
  const StepQueue::Step next = prepare();
  key = split(key, 0);
  ++step;
  ++unchecked;
  rowsDone += next.batchRows;
  flopsDone += next.call.entry().flops;
  queue.submit(next);
  return divergence ? settle() : std::nullopt;
}

std::optional<Divergence> Stepper::settle() {
  queue.finish();
  return divergence;
}

void Stepper::receive(const Call &call, const Rows &rows, std::span<const uint32_t> members) {
  --unchecked;
  // The steps that were already on their way ran on a spoilt state.
  if (divergence)
    return;
  checkIndices(call, &rows, members);
  if (auto culprit = findNonFinite(call)) {
    divergence = {step - unchecked, std::move(*culprit)};
    return;
  }
  sums.add(call);
  if (skipPort && call.number(*skipPort) != 0)
    ++skippedSteps;
  if (watchesLoss) {
    const MetricSums::Mean loss = sums.lossIn(call);
    watchedLoss.sum += loss.sum;
    watchedLoss.weight += loss.weight;
  }
}

std::optional<std::string> Stepper::findNonFinite(const Call &call) const {
  for (size_t port : guards)
    if (call.output<int32_t>(port)[0] != 0)
      return fmt::format("`{}`", call.entry().outputs[port]->name);
  if (!std::isfinite(sums.lossIn(call).sum))
    return "the loss";
  return std::nullopt;
}

const schema::TrainingT &requireTraining(const schema::ProgramT &program,
                                         const Artifact &artifact) {
  if (!program.training || !program.dataset || program.training->rows_per_step <= 0)
    fail("{} can only infer, because its program has no `train` statement for the model",
         artifact.name());
  return *program.training;
}

} // namespace voltaic::rt
