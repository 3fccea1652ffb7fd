#include "compiler/frontend/Lowering.h"

#include "compiler/frontend/Members.h"
#include "compiler/frontend/Tensors.h"

#include <fnmatch.h>

#include <limits>

namespace voltaic::frontend {
namespace {

using vt::Elementwise;

Value wrap(mlir::Value tensor) { return {Tensor{tensor}}; }

std::vector<Port> storedPorts(llvm::ArrayRef<NamedTensor> tensors) {
  std::vector<Port> ports;
  for (const auto &[name, tensor] : tensors)
    ports.push_back({tensor->stored, "", name});
  return ports;
}

std::vector<Port> initialPorts(llvm::ArrayRef<NamedTensor> tensors) {
  std::vector<Port> ports;
  for (const auto &[name, tensor] : tensors)
    ports.push_back({tensor->initial, "", name});
  return ports;
}

void addKey(std::vector<Port> &ports, vt::Key key) {
  ports.push_back({key.word0, "key0"});
  ports.push_back({key.word1, "key1"});
}

mlir::Value sumAll(vt::GraphBuilder &b, mlir::Value x, mlir::Value live = {}) {
  return vt::rankOf(x) == 0 ? x : b.sum(x, toAxes({}, vt::shapeOf(x)), live);
}

bool hasRows(const Value &value, int64_t rows) {
  const auto *tensor = value.as<Tensor>();
  return tensor && vt::rankOf(tensor->value) > 0 && vt::shapeOf(tensor->value).front() == rows;
}

} // namespace

Lowering::Lowering(Interpreter &interpreter, InstancePtr model)
    : interpreter_(interpreter), tape_(interpreter.tape()), model_(std::move(model)),
      members_(collectMembers(interpreter, *model_)),
      module_(mlir::ModuleOp::create(tape_.location())) {
  labelMembers(interpreter, *model_);
  addInitialWeights();
}

void Lowering::declare(const NamedTensor &state) {
  interpreter_.moveTo(state.tensor->span);
  mlir::OpBuilder b(firstFunction_);
  vt::StateOp::create(b, tape_.location(), state.tensor->kind, state.name,
                      vt::typeOf(state.tensor->stored));
}

void Lowering::emit(std::string_view name, const Entry &entry) {
  tape_.emitEntry(*module_, name, entry.inputs, entry.outputs, entry.substitutions);
}

void Lowering::addInitialWeights() {
  interpreter_.moveTo(model_->span);
  tape_.startGraph();
  Entry entry{{}, initialPorts(members_.tensors)};
  addKey(entry.inputs, tape_.key());
  for (const auto &[name, tensor] : members_.tensors) {
    vt::Key key = tape_.deriveKey(tape_.key(), "weight/" + name);
    entry.substitutions[tensor->key.word0] = key.word0;
    entry.substitutions[tensor->key.word1] = key.word1;
    // One initial value may be computed from another.
    entry.substitutions[tensor->stored] = tensor->initial;
  }
  emit("init_weights", entry);
  firstFunction_ = &module_->getBody()->front();
  for (const NamedTensor &state : members_.tensors)
    declare(state);
}

// ---- What the steps share ----

Lowering::Entry Lowering::beginEntry(int64_t rows) {
  Entry entry{storedPorts(members_.tensors)};
  entry.rows = rows;
  entry.live = addScalar(entry, "live_rows", tape_.builder().getI32Type());
  addKey(entry.inputs, tape_.key());
  return entry;
}

mlir::Value Lowering::addScalar(Entry &entry, std::string_view role, mlir::Type element) {
  return entry.inputs.emplace_back(tape_.placeholder({}, element), role).value;
}

Value Lowering::addBatch(Entry &entry, std::string_view role, llvm::ArrayRef<int64_t> rowShape,
                         mlir::Type element) {
  vt::Shape shape{entry.rows};
  llvm::append_range(shape, rowShape);
  mlir::Value batch = entry.inputs.emplace_back(tape_.placeholder(shape, element), role).value;
  return wrap(vt::BatchOp::create(tape_.builder(), batch.getType(), batch, entry.live));
}

Value Lowering::forward(Entry &entry, llvm::ArrayRef<int64_t> rowShape) {
  Value input = addBatch(entry, "input", rowShape,
                         takesTokens_ ? mlir::Type(tape_.builder().getI32Type())
                                      : tape_.builder().getF32Type());
  lang::Span statement = tape_.here;
  if (!model_->settings->layers.empty())
    interpreter_.moveTo(model_->settings->span);
  Value output = interpreter_.call({model_}, {{input}});
  interpreter_.moveTo(statement);
  return output;
}

std::vector<mlir::Value> Lowering::partsOf(const Value &output, int64_t rows) {
  std::vector<mlir::Value> parts;
  const auto *list = output.as<ListPtr>();
  for (const Value &part : list && !(*list)->items.empty() ? (*list)->items : std::vector{output}) {
    if (!hasRows(part, rows))
      throw Error("`forward` must return tensors whose first axis is the batch of {}, but gives {}",
                  rows, describe(part))
          .at(model_->span);
    parts.push_back(part.as<Tensor>()->value);
  }
  return parts;
}

std::vector<int64_t> Lowering::probeOutput(int64_t rows, llvm::ArrayRef<int64_t> rowShape) {
  Trace trace;
  Entry entry = beginEntry(rows);
  mlir::Value first;
  interpreter_.record(trace, [&] { first = partsOf(forward(entry, rowShape), rows).front(); });
  return vt::shapeOf(first).drop_front().vec();
}

void Lowering::addInference(int64_t rows, llvm::ArrayRef<int64_t> rowShape) {
  Trace trace;
  Entry entry = beginEntry(rows);
  interpreter_.record(trace, [&] {
    Value finish = interpreter_.callLibrary("_output_activation", {model_->settings->activation});
    for (mlir::Value part : partsOf(interpreter_.call(finish, {{forward(entry, rowShape)}}), rows))
      entry.outputs.push_back({part, "prediction"});
  });
  emit("infer", entry);
}

// ---- Losses and metrics ----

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

  vt::GraphBuilder &b = tape_.builder();
  Measure measure{toTensor(tape_, values, Element::Float, name), tensor.weights, {}, {}};
  if (measure.weights) {
    // A value with no weight must not count, even if it is NaN.
    measure.total =
        sumAll(b, b.apply(Elementwise::GatedMul, {measure.weights, measure.values}), entry.live);
    measure.totalWeight = sumAll(b, measure.weights, entry.live);
  } else {
    int64_t perRow = vt::typeOf(measure.values).getNumElements() / entry.rows;
    measure.weights = b.floatConstant(1, vt::shapeOf(measure.values));
    measure.total = sumAll(b, measure.values, entry.live);
    measure.totalWeight = b.convert(
        b.apply(Elementwise::Mul, {entry.live, b.intConstant(static_cast<int32_t>(perRow))}),
        b.getF32Type());
  }
  entry.outputs.push_back({measure.total, "metric_sum", name});
  entry.outputs.push_back({measure.totalWeight, "metric_weight", name});
  return measure;
}

Lowering::Measure Lowering::addMeasures(Entry &entry, const TrainSettings &settings,
                                        const schema::DatasetT &dataset) {
  Value output = forward(entry, dataset.input_shape);
  bool hasLabels = dataset.target_kind == schema::TargetKind::Labels;
  vt::GraphBuilder &b = tape_.builder();
  Value target = addBatch(entry, "target", dataset.target_shape,
                          hasLabels ? mlir::Type(b.getI32Type()) : b.getF32Type());

  interpreter_.moveTo(settings.loss->span);
  if (hasLabels)
    interpreter_.callLibrary("_require_classes",
                             {withoutPresets(settings.loss->value), output, {dataset.num_classes}});
  Measure loss =
      addMeasure(entry, "loss", interpreter_.call(settings.loss->value, {{output, target}}));

  interpreter_.moveTo(settings.metrics->span);
  // These are the other fields of a line of metrics.
  std::vector<std::string> names{"loss", "lr", "step", "epoch", "split"};
  for (const Value &metric : toList(settings.metrics->value, "`metrics`")) {
    std::string name = show(metric);
    if (llvm::is_contained(names, name))
      throw Error("the name `{}` is taken, so this metric needs another", name);
    addMeasure(entry, names.emplace_back(name), interpreter_.call(metric, {{output, target}}));
  }
  interpreter_.moveTo(settings.loss->span);
  return loss;
}

void Lowering::addNonFinite(Entry &entry, const std::string &name, mlir::Value tensor) {
  vt::GraphBuilder &b = tape_.builder();
  mlir::Value infinity = b.floatConstant(std::numeric_limits<float>::infinity());
  mlir::Value finite = b.apply(Elementwise::Lt, {b.apply(Elementwise::Abs, tensor), infinity});
  mlir::Value flags = b.apply(Elementwise::Xor, {finite, b.boolConstant(true)});
  entry.outputs.push_back({vt::rankOf(flags) == 0 ? flags : b.any(flags), "non_finite", name});
}

// ---- The update ----

std::vector<NamedTensor> Lowering::chooseTrained(const TrainSettings &settings, Trace &trace) {
  llvm::DenseSet<const Persistent *> frozen;
  if (settings.freeze) {
    interpreter_.moveTo(settings.freeze->span);
    for (const Value &item : toList(settings.freeze->value, "`freeze`")) {
      const std::string &pattern = toText(item, "a pattern");
      bool matched = false;
      for (const auto &[name, tensor] : members_.tensors) {
        if (tensor->kind == vt::StateKind::Weight &&
            fnmatch(pattern.c_str(), name.c_str(), 0) == 0) {
          frozen.insert(tensor);
          matched = true;
        }
      }
      if (!matched)
        throw Error("no weight matches `{}`", pattern).help("`voltaic info` lists the weights");
    }
  }
  auto isFrozen = [&](const NamedTensor &it) { return frozen.contains(it.tensor); };
  auto isTrained = [&](const NamedTensor &it) { return it.tensor->trainable && !isFrozen(it); };
  if (!frozen.empty()) {
    for (const Instance *model : members_.models) {
      std::vector<NamedTensor> own = collectMembers(interpreter_, *model).tensors;
      if (llvm::any_of(own, isFrozen) && llvm::none_of(own, isTrained))
        trace.frozen.insert(model);
    }
  }
  std::vector<NamedTensor> trained;
  llvm::copy_if(members_.tensors, std::back_inserter(trained), isTrained);
  if (trained.empty())
    throw Error("the model `{}` has no weight to train", model_->name);
  return trained;
}

mlir::Value Lowering::learningRate(Entry &entry, const TrainSettings &settings, const Value &step) {
  interpreter_.moveTo(settings.lr.span);
  vt::GraphBuilder &b = tape_.builder();
  Value total = wrap(addScalar(entry, "total_steps", b.getI32Type()));
  Value lr = settings.lr.value.isNumber()
                 ? wrap(addScalar(entry, "learning_rate", b.getF32Type()))
                 : read(interpreter_.call(settings.lr.value, {{step, total}}));
  if (!lr.isNumber() && !(lr.is<Tensor>() && vt::rankOf(lr.as<Tensor>()->value) == 0))
    throw Error("a schedule must give one number, but gives {}", describe(lr));
  if (settings.lrSchedule) {
    interpreter_.moveTo(settings.lrSchedule->span);
    Value perEpoch = wrap(addScalar(entry, "steps_per_epoch", b.getI32Type()));
    lr = interpreter_.callLibrary("_by_epoch",
                                  {settings.lrSchedule->value, lr, step, total, perEpoch});
  }
  if (settings.warmupSteps && settings.warmupSteps->integer() > 0) {
    interpreter_.moveTo(settings.warmupSteps->span);
    lr = interpreter_.callLibrary("_warmed_up", {lr, step, settings.warmupSteps->value});
  }
  return entry.outputs.emplace_back(toTensor(tape_, lr, Element::Float, "lr"), "record", "lr")
      .value;
}

std::vector<mlir::Value> Lowering::gradients(const Measure &loss, mlir::Value live,
                                             llvm::ArrayRef<NamedTensor> trained) {
  vt::GraphBuilder &b = tape_.builder();
  auto weights =
      llvm::map_to_vector(trained, [](const NamedTensor &it) { return it.tensor->stored; });
  mlir::Value seed = vt::BatchOp::create(b, loss.weights.getType(), loss.weights, live);
  auto sums =
      vt::GradOp::create(b, mlir::ValueRange(weights).getTypes(), loss.values, seed, weights);
  mlir::Value zero = b.floatConstant(0);
  mlir::Value scale = b.apply(Elementwise::Select,
                              {b.apply(Elementwise::Eq, {loss.totalWeight, zero}), zero,
                               b.apply(Elementwise::Div, {b.floatConstant(1), loss.totalWeight})});
  std::vector<mlir::Value> means;
  for (mlir::Value sum : sums.getResults())
    means.push_back(b.apply(Elementwise::Mul, {sum, scale}));
  return means;
}

mlir::Value Lowering::updated(const NamedTensor &weight, const Value &update, Arguments arguments) {
  std::optional<Trace::Update> &call = interpreter_.trace()->update;
  call.emplace();
  Value change = read(interpreter_.call(update, arguments));
  llvm::StringMap<int> uses;
  for (Persistent *state : call->state) {
    std::string variable = state->variable.empty() ? "state" : state->variable;
    int use = uses[variable]++;
    optimizerState_.push_back(
        {fmt::format("{}/{}{}", weight.name, variable, use == 0 ? "" : fmt::format(".{}", use)),
         state});
  }
  call.reset();

  mlir::Value stored = weight.tensor->stored;
  vt::Shape shape(vt::shapeOf(stored));
  const auto *tensor = change.as<Tensor>();
  if (tensor ? vt::broadcastShapes(vt::shapeOf(tensor->value), shape) != shape : !change.isNumber())
    throw Error("`update` must return what to add to the weight `{}`, which is {}, but gives {}",
                weight.name, showType(stored), describe(change));
  return tape_.builder().apply(Elementwise::Add,
                               {stored, toTensor(tape_, change, Element::Float, "update")});
}

void Lowering::defineNorms(Entry &entry, const Trace &trace) {
  vt::GraphBuilder &b = tape_.builder();
  for (const Trace::GlobalNorm &norm : trace.norms) {
    mlir::Value total = b.floatConstant(0);
    for (mlir::Value x : norm.operands)
      total = b.apply(Elementwise::Add, {total, sumAll(b, b.apply(Elementwise::Mul, {x, x}))});
    entry.substitutions[norm.result] = b.apply(Elementwise::Sqrt, total);
  }
}

void Lowering::addTrainStep(const TrainSettings &settings, const schema::DatasetT &dataset) {
  Trace trace{.training = true};
  std::vector<NamedTensor> trained = chooseTrained(settings, trace);
  for (const NamedTensor &weight : trained)
    trace.trained.push_back(weight.tensor);
  interpreter_.moveTo(settings.span);
  Entry entry = beginEntry(settings.training.rows_per_step);
  interpreter_.record(trace, [&] {
    Measure loss = addMeasures(entry, settings, dataset);
    addNonFinite(entry, "loss", loss.total);
    std::vector<mlir::Value> means = gradients(loss, entry.live, trained);
    Value step = wrap(addScalar(entry, "step", tape_.builder().getI32Type()));
    Value lr = wrap(learningRate(entry, settings, step));

    interpreter_.moveTo(settings.optimizer.span);
    for (auto [weight, mean] : llvm::zip_equal(trained, means)) {
      mlir::Value next = updated(weight, settings.optimizer.value,
                                 {{wrap(mean), wrap(weight.tensor->stored), lr, step}});
      entry.outputs.push_back({next, "", weight.name});
      addNonFinite(entry, weight.name, next);
    }
    defineNorms(entry, trace);

    llvm::SetVector<Persistent *> unsaved = trace.assigned;
    for (const auto &[name, state] : llvm::concat<NamedTensor>(members_.tensors, optimizerState_))
      if (unsaved.remove(state))
        entry.outputs.push_back({state->current, "", name});
    if (!unsaved.empty())
      throw Error("this `state` changes in a step, but is not among the model's members")
          .at(unsaved.front()->span);
  });
  llvm::append_range(entry.inputs, storedPorts(optimizerState_));

  Entry initial{storedPorts(members_.tensors), initialPorts(optimizerState_)};
  for (const NamedTensor &state : optimizerState_) {
    initial.substitutions[state.tensor->stored] = state.tensor->initial;
    declare(state);
  }
  interpreter_.moveTo(settings.optimizer.span);
  emit("init_optimizer", initial);
  interpreter_.moveTo(settings.span);
  emit("train", entry);
}

void Lowering::addTraining(const TrainSettings &settings, const schema::DatasetT &dataset) {
  takesTokens_ = dataset.target_kind == schema::TargetKind::Labels && !dataset.target_shape.empty();
  addTrainStep(settings, dataset);
  Trace trace;
  Entry entry = beginEntry(settings.training.rows_per_step);
  interpreter_.record(trace, [&] { addMeasures(entry, settings, dataset); });
  interpreter_.moveTo(settings.span);
  emit("evaluate", entry);
}

} // namespace voltaic::frontend
