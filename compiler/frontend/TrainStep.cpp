// The training step: its rate, its guard against NaN, and its forms for other shapes of batch.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Dedup.h"
#include "compiler/frontend/Lowering.h"
#include "compiler/frontend/Tensors.h"
#include "compiler/frontend/WholeBatches.h"
#include "runtime/abi/Entries.h"

namespace voltaic::frontend {

using builtins::wrap;
using vt::Elementwise;

mlir::Value Lowering::learningRate(Entry &entry, const TrainSettings &settings, const Value &step) {
  interpreter_.moveTo(settings.lr.span);
  vt::GraphBuilder &b = tape_.builder();
  Value total = wrap(addScalar(entry, Role::TotalSteps, b.getI32Type()));
  Value lr = settings.lr.value.isNumber()
                 ? wrap(addScalar(entry, Role::LearningRate, b.getF32Type()))
                 : read(interpreter_.call(settings.lr.value, {{step, total}}));
  if (!lr.isNumber() && !(lr.is<Tensor>() && vt::rankOf(lr.as<Tensor>()->value) == 0))
    throw Error("a schedule must give one number, but gives {}", describe(lr));
  if (settings.lrSchedule) {
    interpreter_.moveTo(settings.lrSchedule->span);
    Value perEpoch = wrap(addScalar(entry, Role::StepsPerEpoch, b.getI32Type()));
    lr = interpreter_.callLibrary("_by_epoch",
                                  {settings.lrSchedule->value, lr, step, total, perEpoch});
  }
  if (settings.warmupSteps && settings.warmupSteps->integer() > 0) {
    interpreter_.moveTo(settings.warmupSteps->span);
    lr = interpreter_.callLibrary("_warmed_up", {lr, step, settings.warmupSteps->value});
  }
  return entry.outputs.emplace_back(toTensor(tape_, lr, Element::Float, "lr"), Role::Record, "lr")
      .value;
}

void Lowering::skipIfNonFinite(Entry &entry, mlir::Value loss) {
  vt::GraphBuilder &b = tape_.builder();
  llvm::StringMap<mlir::Value> stored;
  for (const auto &[name, state] : llvm::concat<NamedTensor>(members_.tensors, optimizerState_))
    stored[name] = state->stored;
  mlir::Value skips = isNonFinite(loss);
  for (const Port &port : entry.outputs)
    if (!port.role && vt::elementOf(port.value).isF32())
      skips = b.apply(Elementwise::Or, {skips, isNonFinite(port.value)});
  for (Port &port : entry.outputs)
    if (!port.role || schema::isMetric(*port.role))
      port.value = b.apply(Elementwise::Select,
                           {skips, port.role ? b.floatConstant(0) : stored[port.name], port.value});
  addMetric(entry, "skipped", b.convert(skips, b.getF32Type()), b.floatConstant(1));
}

void Lowering::addOptimizerInitialization() {
  Entry entry{portsOf(members_.tensors, &Persistent::stored),
              portsOf(optimizerState_, &Persistent::initial)};
  lang::Span span = tape_.here;
  for (const NamedTensor &state : optimizerState_) {
    entry.substitutions[state.tensor->stored] = state.tensor->initial;
    declare(state);
  }
  interpreter_.moveTo(span);
  emit({EntryKind::InitOptimizer}, entry);
}

TracedEntry Lowering::addTrainStep(const EntryKey &key, Entry entry, const TrainSettings &settings,
                                   const schema::DatasetT &dataset) {
  Trace trace{.training = true};
  std::vector<NamedTensor> trained = chooseTrained(settings, trace);
  for (const NamedTensor &weight : trained)
    trace.trained.push_back(weight.tensor);
  interpreter_.moveTo(settings.span);
  if (dataset.dedup == schema::Dedup::Training)
    entry.counts = addBatch(entry, Role::RowCounts, schema::makeField(schema::DType::F32, {}))
                       .as<Tensor>()
                       ->value;
  // Each twin calls the optimizer anew, and gets the same state by its names.
  optimizerState_.clear();
  interpreter_.record(trace, [&] {
    Measure loss = addMeasures(entry, settings, dataset);
    auto guard = [&](const std::string &what, mlir::Value tensor) {
      if (!settings.skipsNonFinite)
        entry.outputs.push_back({isNonFinite(tensor), Role::NonFinite, what});
    };
    guard("loss", loss.total);
    std::vector<mlir::Value> means = gradients(loss, entry.live, trained);
    Value step = wrap(addScalar(entry, Role::Step, tape_.builder().getI32Type()));
    Value lr = wrap(learningRate(entry, settings, step));

    interpreter_.moveTo(settings.optimizer.span);
    for (auto [weight, mean] : llvm::zip_equal(trained, means)) {
      mlir::Value next = updated(weight, settings.optimizer.value,
                                 {{wrap(mean), wrap(weight.tensor->stored), lr, step}});
      entry.outputs.push_back({next, {}, weight.name});
      guard(weight.name, next);
    }
    defineNorms(entry, trace);

    llvm::SetVector<Persistent *> unsaved = trace.assigned;
    for (const auto &[path, state] : llvm::concat<NamedTensor>(members_.tensors, optimizerState_))
      if (unsaved.remove(state)) {
        entry.outputs.push_back({state->current, {}, path});
        if (vt::elementOf(state->current).isF32())
          guard(path, state->current);
      }
    if (!unsaved.empty())
      throw Error("this `state` changes in a step, but is not among the model's members")
          .at(unsaved.front()->span);
    interpreter_.moveTo(settings.span);
    addRecords(entry, trace);
    if (settings.skipsNonFinite)
      skipIfNonFinite(entry, loss.total);
  });
  llvm::append_range(entry.inputs, portsOf(optimizerState_, &Persistent::stored));

  interpreter_.moveTo(settings.optimizer.span);
  if (key == EntryKey{EntryKind::Train})
    addOptimizerInitialization();
  interpreter_.moveTo(settings.span);
  TracedEntry traced{emitStep(key, entry, trace), entry.rows, std::move(trace.decisions)};
  if (!entry.counts && isolateRecords(traced.function, entry.records, entry.rows))
    traced.isolatedRecords = entry.records;
  return traced;
}

void Lowering::addTrainSteps(const TrainSettings &settings, const schema::DatasetT &dataset) {
  const int64_t rows = settings.training.rows_per_step;
  const schema::Fields inputs = schema::inputsOf(dataset);
  const std::vector<int64_t> buckets = schema::bucketsOf(inputs);
  std::vector<mlir::func::FuncOp> steps;
  bool interact = false;
  for (size_t bucket : llvm::reverse(llvm::seq(buckets.size()))) {
    const int64_t length = buckets[bucket];
    auto trace = [&](const EntryKey &key, int64_t size) {
      Entry entry = beginEntry(size);
      entry.length = length;
      try {
        return addTrainStep(key, std::move(entry), settings, dataset);
      } catch (Error &error) {
        if (size != rows && dataset.dedup == schema::Dedup::Training)
          error.diagnostic.note(
              settings.dedup->span,
              fmt::format("this compiles the step for {} rows too, so take sizes from `x.shape`",
                          size));
        else if (size == rows && length != buckets.back())
          error.diagnostic.note(settings.span,
                                fmt::format("the step is compiled for the bucket of length {} too, "
                                            "so take sizes from `x.shape`",
                                            length));
        throw;
      }
    };
    const EntryKey full = EntryKey{EntryKind::Train}.inBucket(inputs, length);
    ShortBatches batches(interpreter_, full, rows, trace);
    interact |= batches.interaction().has_value();
    llvm::ArrayRef<int64_t> total =
        length > 0 ? dataset.bucket_sizes[bucket]->rows : dataset.split_sizes;
    total = total.take_front();
    if (dataset.dedup == schema::Dedup::Training) {
      requireCountable(batches, settings.dedup->span);
      for (int64_t size : fewerRowSizes(rows)) {
        TracedEntry fewer = trace(full.distinctRows(size), size);
        batches.compareWith(fewer);
        steps.push_back(fewer.function);
      }
      requireCountable(batches, settings.dedup->span);
    }
    const bool hasShortStep =
        dataset.dedup != schema::Dedup::Training &&
        !(schema::hasWindows(dataset) && dataset.shuffle) && !total.empty() &&
        !schema::dropsLastBatch(settings.training, batches.obstacle().has_value(), total.front());
    if (!hasShortStep)
      total = {};
    // The runtime can fill up a batch that has no code, provided that rows come before it.
    const bool isOnlyBatch = hasShortStep && total.front() < rows;
    llvm::append_range(steps, batches.finish(total, total.take_front(isOnlyBatch ? 1 : 0)));
  }
  requireTwins(steps);
  if (interact && settings.training.accumulation > 1)
    interpreter_.diagnostics().warning(
        settings.span, fmt::format("the rows of a batch interact, so `gradient_accumulation` saves "
                                   "no memory: a step takes its {} rows at once",
                                   rows));
}

} // namespace voltaic::frontend
