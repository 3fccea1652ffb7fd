#include "runtime/step/TrainState.h"

namespace voltaic::rt {
namespace {

using schema::Role;

/// Child 0 of this key begins the chain of the steps' keys, and child 1 is the optimizer's.
Key rootKey(const TrainState &state) {
  return split(streamKey(state.seed, Stream::Training), state.trainIndex);
}

} // namespace

void TrainState::start(Device &device, const Weights &given) {
  setWeights(device, given, seed);
  step = skippedSteps = 0;
  key = split(rootKey(*this), 0);
}

void TrainState::initOptimizer(Device &device) const {
  Call call(device.artifact(), EntryKind::InitOptimizer);
  call.setKey(split(rootKey(*this), 1));
  device.run(call);
}

void TrainState::bind(Call &call) const {
  call.set(Role::Step, static_cast<double>(step));
  call.set(Role::TotalSteps, static_cast<double>(totalSteps));
  call.set(Role::StepsPerEpoch, static_cast<double>(stepsPerEpoch));
  call.set(Role::LearningRate, lr);
  call.setKey(split(key, 1));
}

void TrainState::advance() {
  key = split(key, 0);
  ++step;
}

std::optional<Divergence> TrainState::collect(int64_t number, const Call &finished,
                                              const Rows &rows, Members members, MetricSums &sums) {
  checkIndices(finished, &rows, members);
  const Ports &outputs = finished.entry().outputs;
  for (size_t port = 0; port < outputs.size(); ++port)
    if (outputs[port]->role == Role::NonFinite && finished.number(port) != 0)
      return Divergence{number, fmt::format("`{}`", outputs[port]->name)};
  if (!std::isfinite(sums.lossIn(finished).sum))
    return Divergence{number, "the loss"};
  sums.add(finished);
  // A step with `on_nonfinite skip` has no NonFinite port. In any other, a script may use this
  // name.
  if (const auto skipped = finished.findOutput(Role::MetricSum, "skipped");
      skipped && !finished.findOutput(Role::NonFinite))
    skippedSteps += finished.number(*skipped) != 0;
  return std::nullopt;
}

void TrainState::save(schema::LoopStateT &loop) const {
  loop.step = step;
  loop.skipped_steps = skippedSteps;
  loop.key.assign(key.begin(), key.end());
}

void TrainState::restore(const schema::LoopStateT &loop) {
  step = loop.step;
  skippedSteps = loop.skipped_steps;
  key = {loop.key[0], loop.key[1]};
}

StepCalls::StepCalls(const Artifact &artifact, const EntryKey &full, int64_t shortRows) {
  calls.emplace_back(artifact, full);
  if (artifact.has(full.shortBatch(shortRows)))
    calls.emplace_back(artifact, full.shortBatch(shortRows));
  for (const auto &entry : artifact.manifest().entries)
    if (schema::keyOf(*entry) == full.distinctRows(entry->rows))
      calls.emplace_back(artifact, schema::keyOf(*entry));
}

bool StepCalls::reads(Role role) const {
  return std::ranges::any_of(calls,
                             [&](const Call &call) { return call.findInput(role).has_value(); });
}

Call *StepCalls::find(size_t rows) {
  Call *smallest = nullptr;
  for (Call &call : calls) {
    const schema::BatchForm form = call.entry().form;
    const bool pads = form == schema::BatchForm::Distinct ||
                      (form == schema::BatchForm::Full && !takesWholeBatches(call.entry()));
    const size_t capacity = batchCapacity(call);
    if ((capacity == rows || (pads && capacity > rows)) &&
        (!smallest || batchCapacity(call) < batchCapacity(*smallest)))
      smallest = &call;
  }
  return smallest;
}

Members StepCalls::fillUp(Members batch) {
  const size_t rows = find(batch.size()) ? batch.size() : batchCapacity(calls.front());
  return {batch.data() + batch.size() - rows, rows};
}

Call &StepCalls::select(Members &batch, std::optional<DistinctRows> &distinct) {
  if (distinct)
    batch = distinct->of(batch);
  Call &call = *find(batch.size());
  if (distinct) {
    const std::span<float> counts = call.input<float>(*call.findInput(Role::RowCounts));
    std::ranges::fill(counts, 0.0F);
    std::ranges::copy(distinct->counts(), counts.begin());
  }
  return call;
}

} // namespace voltaic::rt
