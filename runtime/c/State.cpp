#include "runtime/c/State.h"

#include "runtime/c/ApiError.h"
#include "runtime/data/Standardize.h"

#include <numeric>

namespace voltaic::api {

void State::start(int64_t seed, const rt::Weights &given) {
  const schema::ProgramT &program = engine->program();
  const voltaic_model_info_t &model = engine->signature.info();
  train.seed = inRange(seed, 0, INT64_MAX, "seed");
  preprocessing = std::make_shared<schema::PreprocessingT>(
      program.dataset ? schema::preprocessingOf(*program.dataset) : schema::PreprocessingT());
  if (model.batch > 0) {
    const schema::DatasetT &dataset = *program.dataset;
    const int64_t rows = dataset.split_sizes.empty() ? 0 : dataset.split_sizes.front();
    const bool skipsRest = model.drops_last && !(dataset.shuffle && schema::hasWindows(dataset));
    train.stepsPerEpoch = std::max<int64_t>(rt::countBatches(rows, model.batch, skipsRest), 1);
    train.totalSteps = std::min<int64_t>(
        model.steps >= 0 ? model.steps
                         : std::min<int64_t>(model.epochs, INT32_MAX) * train.stepsPerEpoch,
        INT32_MAX);
    train.lr = engine->reads(schema::Role::LearningRate) ? program.training->lr : 0;
  }
  train.start(engine->handOver(hostCopy), given);
  publish();
}

void State::publish() {
  progress.seed = train.seed;
  progress.step = train.step;
  progress.skipped_steps = train.skippedSteps;
  progress.total_steps = train.totalSteps;
  progress.steps_per_epoch = train.stepsPerEpoch;
  progress.lr = train.lr;
}

void State::copyFrom(State &other) {
  other.device();
  train = other.train;
  progress.knows_scale = other.progress.knows_scale;
  sampler = other.sampler;
  optimizerIsReady = other.optimizerIsReady;
  preprocessing = other.preprocessing;
  unfitToTrain = other.unfitToTrain;
  lacking = other.lacking;
  whyLacking = other.whyLacking;
  publish();
  // The copy is the one more likely to be used next.
  engine->handOver(hostCopy);
}

rt::Device &State::device() {
  if (!spoiltBy.empty())
    refuse<VOLTAIC_BAD_STATE>("a failed step has spoilt this state, so go back to a copy or a "
                              "checkpoint ({})",
                              spoiltBy);
  return engine->activate(hostCopy);
}

void State::prepareOptimizer() {
  if (optimizerIsReady || engine->signature.info().batch == 0)
    return;
  train.initOptimizer(device());
  optimizerIsReady = true;
}

void State::getWeight(std::string_view name, voltaic_output_t values) {
  const schema::StateTensorT &tensor =
      engine->signature.weightFor(name, {values.data, values.length, values.type});
  device().exportState(tensor, values.data);
  rt::canonicalizeNans(tensor.type, {static_cast<std::byte *>(values.data),
                                     rt::byteSize(tensor.type, tensor.shape)});
}

void State::setWeight(std::string_view name, voltaic_input_t values) {
  const schema::StateTensorT &tensor = engine->signature.weightFor(name, values);
  if (values.type == VOLTAIC_BOOL &&
      std::ranges::any_of(std::span(static_cast<const uint32_t *>(values.data), values.length),
                          [](uint32_t value) { return value > 1; }))
    refuse("`{}` is a bool, so each element must be 0 or 1", name);
  device().importState(tensor, values.data);
  optimizerIsReady &= train.step > 0;
  std::erase(lacking, name);
}

std::string State::fingerprint() { return rt::fingerprint(rt::getWeights(device())); }

void State::setRate(float lr) {
  engine->requireTraining();
  if (!engine->reads(schema::Role::LearningRate))
    refuse<VOLTAIC_UNSUPPORTED>("`lr` is a schedule that is compiled in; compile the model with a "
                                "constant `lr` to set it");
  if (!std::isfinite(lr) || lr < 0)
    refuse("`lr` must be a number, 0 or more, not {}", lr);
  train.lr = lr;
  publish();
}

void State::setLength(int64_t totalSteps, int64_t stepsPerEpoch) {
  engine->requireTraining();
  inRange(totalSteps, 0, INT32_MAX, "total_steps");
  train.stepsPerEpoch = inRange(stepsPerEpoch, 1, INT32_MAX, "steps_per_epoch");
  train.totalSteps = totalSteps;
  publish();
}

void State::setRows(int64_t rows, bool shuffles) {
  rt::StepCalls &calls = engine->requireTraining();
  const voltaic_model_info_t &model = engine->signature.info();
  if (inRange(rows, 0, INT32_MAX, "rows") < model.batch &&
      (rows == 0 || model.drops_last || !calls.find(rows)))
    refuse("{} rows are too few for a step of {}", rows, model.batch);
  auto made = std::make_shared<Sampler>();
  made->rows.members.resize(rows);
  std::iota(made->rows.members.begin(), made->rows.members.end(), 0);
  made->order.emplace(made->rows, model.batch, shuffles, train.seed, model.drops_last != 0);
  sampler = std::move(made);
  setLength(train.totalSteps, sampler->order->stepsPerEpoch());
}

rt::Members State::nextBatch() {
  if (!sampler)
    refuse<VOLTAIC_BAD_STATE>(
        "the state has no rows to take a batch from; call `voltaic_set_rows`");
  return engine->requireTraining().fillUp(sampler->order->rowsOf(train.step));
}

void State::measure(const Batch &batch) {
  const Signature &signature = engine->signature;
  if (!signature.info().standardizes)
    refuse<VOLTAIC_UNSUPPORTED>("the dataset of `{}` has no `standardize true`",
                                signature.info().name);
  if (preprocessing->raw_inputs)
    requireStatistics(/*forTraining=*/true);
  auto measured = std::make_shared<schema::PreprocessingT>(*preprocessing);
  measured->statistics.clear();
  rt::measureStatistics(rt::wholeOf(signature.rowsOf(batch)),
                        schema::inputsOf(*engine->program().dataset), *measured);
  for (const auto &input : measured->statistics)
    if (!std::ranges::all_of(input->mean, [](float mean) { return std::isfinite(mean); }))
      refuse("the inputs hold a NaN or an infinity, so they have no mean");
  preprocessing = std::move(measured);
  progress.knows_scale = true;
}

void State::requireWeights() const {
  if (!lacking.empty())
    refuse<VOLTAIC_BAD_STATE>("{}", whyLacking);
}

void State::requireStatistics(bool forTraining) const {
  const bool wanted = engine->signature.info().standardizes;
  if (wanted && forTraining && preprocessing->raw_inputs)
    refuse<VOLTAIC_BAD_STATE>("the weights were trained on inputs as they are, but the dataset has "
                              "`standardize true`");
  if (wanted && preprocessing->statistics.empty() && !preprocessing->raw_inputs)
    refuse<VOLTAIC_BAD_STATE>("the inputs are standardized, but the state has no statistics; "
                              "measure the training inputs, or start from trained weights");
  if (forTraining && !wanted && !preprocessing->statistics.empty())
    refuse<VOLTAIC_BAD_STATE>("the weights were trained on standardized inputs, but the dataset "
                              "has no `standardize true`");
}

rt::Split State::rowsToLearnFrom(const Batch &batch) const {
  rt::Rows rows = engine->signature.rowsOf(batch);
  requireWeights();
  requireStatistics(/*forTraining=*/true);
  rt::subtractOffsets(rows, engine->signature.inputFields(), *preprocessing);
  return rt::wholeOf(std::move(rows));
}

void State::step(const Batch &batch) {
  rt::StepCalls &calls = engine->requireTraining();
  const voltaic_model_info_t &model = engine->signature.info();
  if (engine->program().ranks > 1)
    refuse<VOLTAIC_UNSUPPORTED>(
        "`{}` takes its steps only under `mpirun`; for this, compile it without `--ranks`",
        model.name);
  if (model.whole_batches && !calls.find(batch.rows))
    refuse("{}, so a step takes exactly {}{} rows, not {}",
           engine->artifact().entry({schema::EntryKind::Train}).padding_obstacle, model.batch,
           model.short_batch > 0 ? fmt::format(" or {}", model.short_batch) : "", batch.rows);
  if (batch.rows < 1 || batch.rows > model.batch)
    refuse("a step takes from 1 to {} rows, the compiled `batch`, not {}", model.batch, batch.rows);
  if (train.step == INT32_MAX)
    refuse<VOLTAIC_BAD_STATE>("a state can take at most {} steps", INT32_MAX);
  if (!unfitToTrain.empty())
    refuse<VOLTAIC_BAD_STATE>("{}", unfitToTrain);
  const rt::Split split = rowsToLearnFrom(batch);
  prepareOptimizer();
  rt::Device &runner = device();

  std::optional<rt::DistinctRows> distinct;
  if (calls.reads(schema::Role::RowCounts))
    distinct.emplace(*split.rows);
  rt::Members members = split.members;
  rt::Call &call = calls.select(members, distinct);
  rt::bindBatch(call, *split.rows, members);
  rt::bindStatistics(call, *preprocessing);
  train.bind(call);
  rt::MetricSums sums(call);
  try {
    runner.run(call);
    if (const auto divergence = train.collect(train.step + 1, call, *split.rows, members, sums))
      refuse<VOLTAIC_NON_FINITE>("{}; try a lower `lr`, `clip_grad` or smaller inputs",
                                 divergence->describe());
  } catch (const std::exception &error) {
    spoiltBy = error.what();
    throw;
  }
  train.advance();
  publish();
  report(sums);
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
  const std::unique_ptr<rt::Feeder> feeder = device().feed({&split});
  std::optional<rt::MetricSums> sums;
  rt::BatchEntry entry(*feeder, {schema::EntryKind::Evaluate}, train.seed,
                       [&](const rt::Call &call, int64_t) { sums->add(call); });
  sums.emplace(entry.fullCall());
  requireCodeFor(entry, split);
  entry.run(split, *preprocessing);
  report(*sums);
}

void State::infer(const Batch &batch, const voltaic_output_t *outputs, size_t count) {
  requireWeights();
  requireStatistics(/*forTraining=*/false);
  device();
  engine->infer(schema::EntryKind::Infer, batch, *preprocessing, train.seed, outputs, count);
}

} // namespace voltaic::api
