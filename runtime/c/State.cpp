#include "runtime/c/State.h"

#include "runtime/c/Refusal.h"
#include "runtime/data/Repeats.h"
#include "runtime/data/Standardize.h"

#include <cmath>

namespace voltaic::api {
namespace {

/// That of a script's first `train`.
rt::Key trainingKey(int64_t seed) {
  return rt::split(rt::streamKey(seed, rt::Stream::Training), 0);
}

int64_t stepsPerEpochOf(const schema::DatasetT &dataset, const voltaic_model_info_t &model) {
  const int64_t rows = dataset.split_sizes.empty() ? 0 : dataset.split_sizes.front();
  const bool skipsRest = model.drops_last && !(dataset.shuffle && schema::hasWindows(dataset));
  return std::max<int64_t>((rows + (skipsRest ? 0 : model.batch - 1)) / model.batch, 1);
}

/// With `dedup true`, this leaves only the distinct rows in `batch`.
rt::Call &bindStep(Engine &engine, rt::Split &batch) {
  std::vector<float> counts;
  if (engine.reads(schema::Role::RowCounts)) {
    rt::DistinctRows distinct(*batch.rows);
    const std::span<const uint32_t> members = distinct.of(batch.members);
    batch.members.assign(members.begin(), members.end());
    counts.assign(distinct.counts().begin(), distinct.counts().end());
  }
  rt::Call &call = engine.stepFor(batch.size());
  rt::bindBatch(call, *batch.rows, batch.members);
  if (const auto port = call.findInput(schema::Role::RowCounts)) {
    counts.resize(rt::batchCapacity(call));
    std::ranges::copy(counts, call.input<float>(*port).begin());
  }
  return call;
}

} // namespace

void State::start(int64_t seed, const rt::Weights &given) {
  const schema::ProgramT &program = engine->program();
  const voltaic_model_info_t &model = engine->interface.info();
  progress.seed = inRange(seed, 0, INT64_MAX, "seed");
  key = rt::split(trainingKey(seed), 0);
  encoding = std::make_shared<schema::EncodingT>(
      program.dataset ? schema::encodingOf(*program.dataset) : schema::EncodingT());
  if (model.batch > 0) {
    progress.steps_per_epoch = stepsPerEpochOf(*program.dataset, model);
    progress.total_steps = std::min<int64_t>(
        model.steps >= 0 ? model.steps
                         : std::min<int64_t>(model.epochs, INT32_MAX) * progress.steps_per_epoch,
        INT32_MAX);
    progress.lr = engine->reads(schema::Role::LearningRate) ? program.training->lr : 0;
  }
  rt::setWeights(engine->handOver(shelf), given, seed);
}

void State::copyFrom(State &other) {
  other.executor();
  progress = other.progress;
  progress.metrics = nullptr;
  progress.metric_count = 0;
  key = other.key;
  optimizerIsReady = other.optimizerIsReady;
  encoding = other.encoding;
  unfitToTrain = other.unfitToTrain;
  lacking = other.lacking;
  whyLacking = other.whyLacking;
  // The copy is the one more likely to be used next.
  engine->handOver(shelf);
}

rt::Executor &State::executor() {
  if (!spoiltBy.empty())
    refuse<VOLTAIC_BAD_STATE>("a failed step has spoilt this state, so go back to a copy or a "
                              "checkpoint ({})",
                              spoiltBy);
  return engine->activate(shelf);
}

void State::prepareOptimizer() {
  if (optimizerIsReady || engine->interface.info().batch == 0)
    return;
  rt::Call call(engine->artifact(), schema::EntryKind::InitOptimizer);
  call.setKey(rt::split(trainingKey(progress.seed), 1));
  executor().run(call);
  optimizerIsReady = true;
}

void State::getWeight(std::string_view name, voltaic_output_t values) {
  const schema::StateTensorT &tensor =
      engine->interface.weightFor(name, {values.data, values.length, values.type});
  executor().exportState(tensor, values.data);
  rt::canonicalizeNans(tensor.type, {static_cast<uint32_t *>(values.data), values.length});
}

void State::setWeight(std::string_view name, voltaic_input_t values) {
  const schema::StateTensorT &tensor = engine->interface.weightFor(name, values);
  if (values.type == VOLTAIC_BOOL &&
      std::ranges::any_of(std::span(static_cast<const uint32_t *>(values.data), values.length),
                          [](uint32_t word) { return word > 1; }))
    refuse("`{}` is a bool, so each element must be 0 or 1", name);
  executor().importState(tensor, values.data);
  optimizerIsReady &= progress.step > 0;
  std::erase(lacking, name);
}

std::string State::fingerprint() { return rt::fingerprint(rt::getWeights(executor())); }

void State::setRate(float lr) {
  engine->requireTraining();
  if (!engine->reads(schema::Role::LearningRate))
    refuse<VOLTAIC_UNSUPPORTED>("`lr` is a schedule that is compiled in; compile the model with a "
                                "constant `lr` to set it");
  if (!std::isfinite(lr) || lr < 0)
    refuse("`lr` must be a number, 0 or more, not {}", lr);
  progress.lr = lr;
}

void State::setLength(int64_t totalSteps, int64_t stepsPerEpoch) {
  engine->requireTraining();
  inRange(totalSteps, 0, INT32_MAX, "total_steps");
  progress.steps_per_epoch = inRange(stepsPerEpoch, 1, INT32_MAX, "steps_per_epoch");
  progress.total_steps = totalSteps;
}

void State::measure(const Batch &batch) {
  const Interface &interface = engine->interface;
  if (!interface.info().standardizes)
    refuse<VOLTAIC_UNSUPPORTED>("the dataset of `{}` has no `standardize true`",
                                interface.info().name);
  if (encoding->raw_inputs)
    requireStatistics(/*forTraining=*/true);
  auto measured = std::make_shared<schema::EncodingT>(*encoding);
  measured->statistics.clear();
  rt::measureStatistics(wholeOf(interface.rowsOf(batch)),
                        schema::inputsOf(*engine->program().dataset), *measured);
  for (const auto &input : measured->statistics)
    if (!std::ranges::all_of(input->mean, [](float mean) { return std::isfinite(mean); }))
      refuse("the inputs hold a NaN or an infinity, so they have no mean");
  encoding = std::move(measured);
  progress.knows_scale = true;
}

void State::requireWeights() const {
  if (!lacking.empty())
    refuse<VOLTAIC_BAD_STATE>("{}", whyLacking);
}

void State::requireStatistics(bool forTraining) const {
  const bool wanted = engine->interface.info().standardizes;
  if (wanted && forTraining && encoding->raw_inputs)
    refuse<VOLTAIC_BAD_STATE>("the weights were trained on inputs as they are, but the dataset has "
                              "`standardize true`");
  if (wanted && encoding->statistics.empty() && !encoding->raw_inputs)
    refuse<VOLTAIC_BAD_STATE>("the inputs are standardized, but the state has no statistics; "
                              "measure the training inputs, or start from trained weights");
  if (forTraining && !wanted && !encoding->statistics.empty())
    refuse<VOLTAIC_BAD_STATE>("the weights were trained on standardized inputs, but the dataset "
                              "has no `standardize true`");
}

rt::Split State::rowsToLearnFrom(const Batch &batch) const {
  rt::Rows rows = engine->interface.rowsOf(batch);
  requireWeights();
  requireStatistics(/*forTraining=*/true);
  rt::subtractOffsets(rows, engine->interface.inputFields(), *encoding);
  return wholeOf(std::move(rows));
}

void State::step(const Batch &batch) {
  engine->requireTraining();
  const voltaic_model_info_t &model = engine->interface.info();
  if (engine->program().ranks > 1)
    refuse<VOLTAIC_UNSUPPORTED>(
        "`{}` takes its steps only under `mpirun`; for this, compile it without `--ranks`",
        model.name);
  if (model.whole_batches && batch.rows != model.batch && batch.rows != model.short_batch)
    refuse("{}, so a step takes exactly {}{} rows, not {}",
           engine->artifact().entry({schema::EntryKind::Train}).padding_obstacle, model.batch,
           model.short_batch > 0 ? fmt::format(" or {}", model.short_batch) : "", batch.rows);
  if (batch.rows < 1 || batch.rows > model.batch)
    refuse("a step takes from 1 to {} rows, the compiled `batch`, not {}", model.batch, batch.rows);
  if (progress.step == INT32_MAX)
    refuse<VOLTAIC_BAD_STATE>("a state can take at most {} steps", INT32_MAX);
  if (!unfitToTrain.empty())
    refuse<VOLTAIC_BAD_STATE>("{}", unfitToTrain);
  rt::Split split = rowsToLearnFrom(batch);
  prepareOptimizer();
  rt::Executor &runner = executor();

  rt::Call &call = bindStep(*engine, split);
  rt::bindStatistics(call, *encoding);
  call.set(schema::Role::Step, static_cast<double>(progress.step));
  call.set(schema::Role::TotalSteps, static_cast<double>(progress.total_steps));
  call.set(schema::Role::StepsPerEpoch, static_cast<double>(progress.steps_per_epoch));
  call.set(schema::Role::LearningRate, progress.lr);
  call.setKey(rt::split(key, 1));
  rt::MetricSums sums(call);
  try {
    runner.run(call);
    rt::checkIndices(call, split.rows.get(), split.members);
    checkFinite(call, sums);
  } catch (const std::exception &error) {
    spoiltBy = error.what();
    throw;
  }
  key = rt::split(key, 0);
  ++progress.step;
  // Only a step that skips has no guards. In any other, this name is free for a `record`.
  if (const auto skipped = call.findOutput(schema::Role::MetricSum, "skipped");
      skipped && !call.findOutput(schema::Role::NonFinite))
    progress.skipped_steps += call.number(*skipped) != 0;
  sums.add(call);
  report(sums);
}

void State::checkFinite(const rt::Call &call, const rt::MetricSums &sums) const {
  const auto blame = [&](std::string_view name) {
    refuse<VOLTAIC_NON_FINITE>(
        "step {} made `{}` NaN or infinite; try a lower `lr`, `clip_grad` or smaller inputs",
        progress.step + 1, name);
  };
  const auto &ports = call.entry().outputs;
  for (size_t port = 0; port < ports.size(); ++port)
    if (ports[port]->role == schema::Role::NonFinite && call.number(port) != 0)
      blame(ports[port]->name);
  if (!std::isfinite(sums.lossIn(call).sum))
    blame("loss");
}

void State::report(rt::MetricSums &sums) {
  const std::vector<rt::MetricSums::Mean> means = sums.means;
  latest = sums.take({}).metrics;
  metrics.clear();
  for (const rt::Metric &metric : latest) {
    const auto mean = std::ranges::find(means, metric.name, &rt::MetricSums::Mean::name);
    const bool isMean = mean != means.end();
    metrics.push_back(
        {metric.name.c_str(), metric.value, isMean ? mean->sum : 0, isMean ? mean->weight : 0});
  }
  progress.metrics = metrics.data();
  progress.metric_count = metrics.size();
}

void State::evaluate(const Batch &batch) {
  engine->requireTraining();
  const rt::Split split = rowsToLearnFrom(batch);
  const rt::Feeder feeder(executor(), {&split});
  std::optional<rt::MetricSums> sums;
  rt::BatchEntry entry(feeder, {schema::EntryKind::Evaluate}, progress.seed,
                       [&](const rt::Call &call, int64_t) { sums->add(call); });
  sums.emplace(entry.fullCall());
  requireCodeFor(entry, split);
  entry.run(split, *encoding);
  report(*sums);
}

void State::infer(const Batch &batch, const voltaic_output_t *outputs, size_t count) {
  requireWeights();
  requireStatistics(/*forTraining=*/false);
  executor();
  engine->infer(schema::EntryKind::Infer, batch, *encoding, progress.seed, outputs, count);
}

} // namespace voltaic::api
