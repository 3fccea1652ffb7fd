// The loss and the metrics of a batch.
#include "compiler/frontend/Ancestry.h"
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Lowering.h"
#include "compiler/frontend/Mistakes.h"
#include "compiler/frontend/Tensors.h"
#include "runtime/abi/Entries.h"

#include <llvm/ADT/ScopeExit.h>

namespace voltaic::frontend {

using vt::Elementwise;

namespace {

/// Volta's examples put `activation softmax` on synthetic targets, even with one output. Such data
/// has nothing to learn, so no loss is wrong for it.
bool fitsSoftmaxToNoise(Interpreter &interpreter, const ModelSettings &model,
                        const schema::DatasetT &dataset) {
  return dataset.kind == schema::DatasetKind::Synthetic &&
         dataset.target_kind == schema::TargetKind::Values && !model.layers.empty() &&
         toBool(interpreter.callLibrary("_ends_in_softmax", {model.activation}), "");
}

mlir::Value countElements(vt::GraphBuilder &b, mlir::Value live, int64_t perRow, int64_t rows) {
  if (!std::in_range<int32_t>(perRow * rows))
    return b.apply(Elementwise::Mul,
                   {b.convert(live, b.getF32Type()), b.floatConstant(static_cast<float>(perRow))});
  return b.convert(b.apply(Elementwise::Mul, {live, b.intConstant(static_cast<int32_t>(perRow))}),
                   b.getF32Type());
}

} // namespace

mlir::Value Lowering::sumAll(mlir::Value x, mlir::Value live) {
  return vt::rankOf(x) == 0 ? x : tape_.builder().sum(x, toAxes({}, vt::shapeOf(x)), live);
}

void Lowering::addMetric(Entry &entry, const std::string &name, mlir::Value sum,
                         mlir::Value weight) {
  if (llvm::is_contained(entry.takenNames, name))
    throw Error("the name `{}` is taken, so this metric needs another", name);
  entry.takenNames.push_back(name);
  entry.outputs.push_back({sum, Role::MetricSum, name});
  entry.outputs.push_back({weight, Role::MetricWeight, name});
}

/// Each counts by the rows of its batch.
void Lowering::addRecords(Entry &entry, const Trace &trace) {
  vt::GraphBuilder &b = tape_.builder();
  for (const auto &[name, scalar] : trace.records) {
    mlir::Value rows =
        entry.counts ? sumAll(entry.counts, entry.live) : b.convert(entry.live, b.getF32Type());
    addMetric(entry, name, b.apply(Elementwise::Mul, {scalar, rows}), rows);
    entry.records.push_back(entry.outputs.size() - 2);
    entry.records.push_back(entry.outputs.size() - 1);
  }
}

Lowering::Measure Lowering::addMeasure(Entry &entry, const std::string &name, const Value &result) {
  const auto *pair = result.as<ListPtr>();
  bool isPair = pair && (*pair)->items.size() == 2;
  Value values = read(isPair ? (*pair)->items[0] : result);
  if (!hasRows(values, entry.rows))
    throw Error("{} must give a value for each of the {} rows, but gives {}",
                name == "loss" ? "a loss" : "a metric", entry.rows, describe(values))
        .help("return the values with the batch first, or `[values, weights]`; the trainer takes "
              "the mean");
  Tensor tensor =
      isPair ? attachWeights(tape_, values, read((*pair)->items[1])) : *values.as<Tensor>();
  if (name == "loss" && tensor.weights)
    requireConstantWeights(tape_, tensor.weights);

  vt::GraphBuilder &b = tape_.builder();
  Measure measure{
      toTensor(tape_, values, Element::Float, name), weighRows(entry, name, tensor), {}, {}};
  if (measure.weights) {
    // A value with no weight must not count, even if it is NaN.
    measure.total =
        sumAll(b.apply(Elementwise::GatedMul, {measure.weights, measure.values}), entry.live);
    measure.totalWeight = sumAll(measure.weights, entry.live);
  } else {
    int64_t perRow = vt::typeOf(measure.values).getNumElements() / entry.rows;
    measure.weights = b.floatConstant(1, vt::shapeOf(measure.values));
    measure.total = sumAll(measure.values, entry.live);
    measure.totalWeight = countElements(b, entry.live, perRow, entry.rows);
  }
  addMetric(entry, name, measure.total, measure.totalWeight);
  return measure;
}

Lowering::Measure Lowering::addMeasures(Entry &entry, const TrainSettings &settings,
                                        const schema::DatasetT &dataset) {
  schema::Fields fields = schema::inputsOf(dataset);
  const bool isNoise = fitsSoftmaxToNoise(interpreter_, *model_->settings, dataset);
  tape_.notes.hasFullSizes =
      !isNoise && entry.rows == settings.training.rows_per_step &&
      (entry.length == 0 || entry.length == schema::bucketsOf(fields).back());
  llvm::scope_exit forget([&] { tape_.notes = LossNotes(); });
  std::vector<Value> inputs = addInputs(entry, fields);
  Value target = addBatch(entry, Role::Target, *dataset.target);
  if (!dataset.target->buckets.empty())
    target = ignorePadding(entry, target);
  if (settings.augment && interpreter_.trace()->training)
    augment(entry, *settings.augment, inputs, target);
  interpreter_.moveTo(settings.span);
  if (dataset.standardize)
    standardize(entry, fields, inputs);
  Value output = forward(std::move(inputs));

  interpreter_.moveTo(settings.loss->span);
  if (tape_.notes.hasFullSizes)
    refuseConstantSoftmax(tape_, output);
  const Value lossFunction = withoutPresets(settings.loss->value);
  const bool hasLabels = dataset.target_kind == schema::TargetKind::Labels;
  interpreter_.callLibrary("_require_fitting_loss",
                           {lossFunction,
                            model_->settings->activation,
                            output,
                            {hasLabels ? dataset.num_classes : 0},
                            {!schema::encodingOf(dataset).labels.empty()}});
  Measure loss =
      addMeasure(entry, "loss", callRowByRow(interpreter_, settings.loss->value, output, target));
  const auto *tensor = output.as<Tensor>();
  for (const NamedTensor &member : members_.tensors) {
    member.tensor->hasValue = true;
    member.tensor->loss = tensor ? tape_.notes.losses.lookup(beneathViews(tensor->value)) : "";
  }

  tape_.notes.isInMetrics = true;
  interpreter_.moveTo(settings.metrics->span);
  for (const Value &metric : toList(settings.metrics->value, "`metrics`")) {
    requireFreeMetricName(show(metric));
    interpreter_.callLibrary("_require_fitting_metric", {withoutPresets(metric), lossFunction});
    addMeasure(entry, show(metric), callRowByRow(interpreter_, metric, output, target));
  }
  Trace &trace = *interpreter_.trace();
  if (isNoise)
    llvm::erase_if(trace.checks, [](const auto &check) { return checksValues(check.first); });
  limitChecksToWhatCounts(tape_, trace);
  interpreter_.moveTo(settings.loss->span);
  return loss;
}

} // namespace voltaic::frontend
