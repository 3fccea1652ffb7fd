// The callbacks that make a `train` statement one phase of a training step.
#include "compiler/frontend/Ancestry.h"
#include "compiler/frontend/Checks.h"
#include "compiler/frontend/LayerPrecision.h"
#include "compiler/frontend/Lowering.h"
#include "compiler/frontend/Mistakes.h"
#include "compiler/frontend/Tensors.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {
namespace {

/// Volta's examples put `activation softmax` on synthetic targets, even with one output. Such data
/// has nothing to learn, so no loss is wrong for it.
bool fitsSoftmaxToNoise(Interpreter &interpreter, const ModelSettings &model,
                        const schema::DatasetT &dataset) {
  return dataset.kind == schema::DatasetKind::Synthetic &&
         dataset.target_kind == schema::TargetKind::Values && !model.layers.empty() &&
         isLibraryFunction(interpreter, model.activation, "softmax");
}

class ScriptPhase {
public:
  /// Applies `freeze`, and throws if no weight is left to train.
  ScriptPhase(Interpreter &interpreter, const InstancePtr &model, const Members &members,
              const TrainSettings &settings, const schema::DatasetT &dataset)
      : interpreter_(interpreter), tape_(interpreter.tape()), model_(model), members_(members),
        settings_(settings), dataset_(dataset) {
    llvm::DenseSet<const Persistent *> frozen;
    auto isFrozen = [&](const NamedTensor &it) { return frozen.contains(it.tensor); };
    auto isTrained = [&](const NamedTensor &it) { return it.tensor->trainable && !isFrozen(it); };
    if (settings.freeze) {
      interpreter.moveTo(settings.freeze->span);
      frozen = matchWeights(members, settings.freeze->value, "`freeze`");
      for (const Instance *layer : members.models) {
        const std::vector<NamedTensor> own = collectMembers(interpreter, *layer).tensors;
        if (llvm::any_of(own, isFrozen) && llvm::none_of(own, isTrained))
          frozenModels.insert(layer);
      }
    }
    llvm::copy_if(members.tensors, std::back_inserter(trained_), isTrained);
    if (trained_.empty())
      throw Error("the model `{}` has no weight to train", model->name);
  }

  /// The callbacks refer to this object.
  step::Phase bind() const {
    return {"", std::bind_front(&ScriptPhase::objective, this), variablesOf(trained_),
            std::bind_front(&ScriptPhase::rate, this),
            [this](step::Entry &, const step::UpdateRequest &request) { return update(request); }};
  }

  /// The layers that `freeze` has left without a trained weight.
  Interpreter::Models frozenModels;

private:
  void objective(step::Entry &entry, const step::Batch &batch, step::Measures &measures) const {
    const int64_t rows = entry.spec.rows;
    const bool isNoise = fitsSoftmaxToNoise(interpreter_, *model_->settings, dataset_);
    tape_.notes.hasFullSizes =
        !isNoise && rows == settings_.training.rows_per_step &&
        entry.spec.length == schema::bucketsOf(schema::inputsOf(dataset_)).back();
    llvm::scope_exit forget([&] { tape_.notes = LossNotes(); });
    std::vector<Value> inputs = wrapAll(batch.inputs);
    Value target = wrap(batch.target);
    if (settings_.augment && entry.trace.training)
      augment(entry, inputs, target);
    interpreter_.moveTo(settings_.span);
    if (dataset_.standardize)
      standardize(entry, inputs);
    const Value output = callForward(interpreter_, model_, std::move(inputs));

    interpreter_.moveTo(settings_.loss->span);
    if (tape_.notes.hasFullSizes)
      refuseConstantSoftmax(tape_, output);
    const Value lossFunction = withoutPresets(settings_.loss->value);
    const bool hasLabels = dataset_.target_kind == schema::TargetKind::Labels;
    interpreter_.callLibrary("_require_fitting_loss",
                             {lossFunction,
                              model_->settings->activation,
                              output,
                              {hasLabels ? dataset_.num_classes : 0},
                              {!schema::preprocessingOf(dataset_).labels.empty()}});
    const step::Terms loss =
        toTerms(callRowByRow(interpreter_, settings_.loss->value, output, target), rows, "a loss");
    if (loss.weights)
      requireConstantWeights(tape_, loss.weights);
    measures.addLoss(loss);
    const auto *tensor = output.as<Tensor>();
    for (const NamedTensor &member : members_.tensors) {
      member.tensor->hasValue = true;
      member.tensor->loss = tensor ? tape_.notes.losses.lookup(beneathViews(tensor->value)) : "";
    }

    tape_.notes.isInMetrics = true;
    interpreter_.moveTo(settings_.metrics->span);
    for (const Value &metric : toList(settings_.metrics->value, "`metrics`")) {
      requireFreeMetricName(show(metric));
      interpreter_.callLibrary("_require_fitting_metric", {withoutPresets(metric), lossFunction});
      measures.addMetric(show(metric), toTerms(callRowByRow(interpreter_, metric, output, target),
                                               rows, "a metric"));
    }
    if (isNoise)
      std::erase_if(entry.trace.checks, [](const auto &it) { return it.role == Role::BadValue; });
    limitChecksToWhatCounts(tape_, entry.trace);
    interpreter_.moveTo(settings_.loss->span);
  }

  void augment(step::Entry &entry, std::vector<Value> &inputs, Value &target) const {
    interpreter_.moveTo(settings_.augment->span);
    const auto *plain = settings_.augment->value.as<FunctionPtr>();
    std::vector<Value> given = inputs;
    if (plain && (*plain)->requiredCount() > std::ssize(inputs))
      given.push_back(target);
    const Value result = read(interpreter_.call(settings_.augment->value, {given}));
    const std::vector<Value> parts = itemsOf(result);
    if (parts.size() != given.size() ||
        !llvm::all_of(parts, [&](const Value &part) { return hasRows(part, entry.spec.rows); }))
      throw Error(
          "`augment` must return a tensor of {} rows for each of its {} arguments, but gives {}",
          entry.spec.rows, given.size(), describe(result));
    // A result that is drawn afresh does not depend on the batch, so its rows need a marker.
    for (auto [index, part] : llvm::enumerate(parts))
      (index < inputs.size() ? inputs[index] : target) =
          wrap(entry.markRows(part.as<Tensor>()->value));
  }

  void standardize(step::Entry &entry, std::vector<Value> &inputs) const {
    using enum vt::Elementwise;
    for (auto [index, field, input] : llvm::enumerate(dataset_.inputs, inputs)) {
      if (field->type != DType::F32)
        continue;
      for (auto [role, kind] : {std::pair(Role::InputMean, Sub), {Role::InputDeviation, Div}}) {
        mlir::Value statistic = entry.addArgument(role, schema::statisticsPortShape(*field),
                                                  DType::F32, std::to_string(index));
        input = elementwise(tape_, kind, {input, wrap(statistic)}, DType::F32, "standardize");
      }
    }
  }

  /// A loss or a metric returns its values, a `weighted` tensor, or `[values, weights]`.
  step::Terms toTerms(const Value &result, int64_t rows, std::string_view what) const {
    const auto *pair = result.as<ListPtr>();
    const bool isPair = pair && (*pair)->items.size() == 2;
    const Value values = read(isPair ? (*pair)->items[0] : result);
    if (!hasRows(values, rows))
      throw Error("{} must give a value for each of the {} rows, but gives {}", what, rows,
                  describe(values))
          .help("return the values with the batch first, or `[values, weights]`; the trainer takes "
                "the mean");
    const Tensor tensor =
        isPair ? attachWeights(tape_, values, read((*pair)->items[1])) : *values.as<Tensor>();
    return {toTensor(tape_, values, DType::F32, what), tensor.weights};
  }

  mlir::Value rate(step::Entry &entry) const {
    interpreter_.moveTo(settings_.lr.span);
    const Value step = wrap(entry.scalar(Role::Step));
    const Value total = wrap(entry.scalar(Role::TotalSteps));
    Value lr = settings_.lr.value.isNumber()
                   ? wrap(entry.scalar(Role::LearningRate, DType::F32))
                   : read(interpreter_.call(settings_.lr.value, {{step, total}}));
    if (!lr.isNumber() && !(lr.is<Tensor>() && vt::rankOf(lr.as<Tensor>()->value) == 0))
      throw Error("a schedule must give one number, but gives {}", describe(lr));
    if (const Maybe &schedule = settings_.lrSchedule) {
      interpreter_.moveTo(schedule->span);
      const Value perEpoch = wrap(entry.scalar(Role::StepsPerEpoch));
      lr = interpreter_.callLibrary("_by_epoch", {schedule->value, lr, step, total, perEpoch});
    }
    if (integerOr(settings_.warmupSteps, 0) > 0) {
      interpreter_.moveTo(settings_.warmupSteps->span);
      lr = interpreter_.callLibrary("_warmed_up", {lr, step, settings_.warmupSteps->value});
    }
    return toTensor(tape_, lr, DType::F32, "lr");
  }

  mlir::Value update(const step::UpdateRequest &request) const {
    interpreter_.moveTo(settings_.optimizer.span);
    mlir::Value weight = request.parameter.variable->current;
    const Value change =
        read(interpreter_.call(settings_.optimizer.value,
                               {wrapAll({request.gradient, weight, request.rate, request.step})}));
    const auto *tensor = change.as<Tensor>();
    if (tensor ? !broadcastsTo(tensor->value, vt::shapeOf(weight)) : !change.isNumber())
      throw Error("`update` must return what to add to the weight `{}`, which is {}, but gives {}",
                  request.parameter.name, showType(weight), describe(change));
    return toTensor(tape_, change, DType::F32, "update");
  }

  Interpreter &interpreter_;
  Tape &tape_;
  const InstancePtr &model_;
  const Members &members_;
  const TrainSettings &settings_;
  const schema::DatasetT &dataset_;
  std::vector<NamedTensor> trained_;
};

} // namespace

void Lowering::addTraining(TrainSettings &settings, const schema::DatasetT &dataset) {
  llvm::SaveAndRestore<const TrainSettings *> building(training_, &settings);
  const ScriptPhase phase(interpreter_, model_, members_, settings, dataset);
  requireMaskParameter(schema::inputsOf(dataset));
  frozen_ = phase.frozenModels;
  const Int8Request int8 = findInt8Request(interpreter_, members_, settings);
  interpreter_.moveTo(settings.span);
  auto [rowsInteract, evaluation, products] = builder_.addTraining(
      {dataset, settings.training, {phase.bind()}, settings.skipsNonFinite, int8.weights});
  evaluation_ = std::move(evaluation);
  if (llvm::any_of(products, std::mem_fn(&step::Product::isInt8)))
    settings.training.precision = schema::Precision::Int8;
  else if (int8.span)
    warnOfIdleRequest(interpreter_, int8, products);
  result_.products = std::move(products);
  if (rowsInteract && settings.training.accumulation > 1)
    interpreter_.diagnostics().warning(
        settings.span, fmt::format("the rows of a batch interact, so `gradient_accumulation` saves "
                                   "no memory: a step takes its {} rows at once",
                                   settings.training.rows_per_step));
}

} // namespace voltaic::frontend
