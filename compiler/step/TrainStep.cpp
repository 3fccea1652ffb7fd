// The body of a training step: for each phase a loss, its gradients and the optimizer's update,
// with the guards against NaN and infinity.
#include "compiler/step/Builder.h"
#include "compiler/step/Dependence.h"
#include "compiler/step/WholeBatches.h"

#include <limits>

namespace voltaic::step {
namespace {

using vt::Elementwise;

mlir::Value isNonFinite(vt::GraphBuilder &b, mlir::Value tensor) {
  mlir::Value infinity = b.floatConstant(std::numeric_limits<float>::infinity());
  mlir::Value finite = b.apply(Elementwise::Lt, {b.apply(Elementwise::Abs, tensor), infinity});
  mlir::Value flags = b.apply(Elementwise::Xor, {finite, b.boolConstant(true)});
  return vt::rankOf(flags) == 0 ? flags : b.any(flags);
}

class TrainStep {
public:
  TrainStep(Entry &entry, const Training &training, Measures &measures)
      : entry_(entry), tape_(entry.tape), training_(training), measures_(measures) {}

  /// Runs the phases, and adds a result for each variable that they change. Returns the state that
  /// the optimizers have made, which has the same names in every specialization.
  std::vector<NamedVariable> addUpdates(llvm::ArrayRef<NamedVariable> variables) {
    for (const Phase &phase : training_.phases) {
      // A phase takes what the earlier ones have changed as given, and not as a path for gradients.
      for (Variable *changed : entry_.trace.assigned)
        if (changed->kind != vt::StateKind::OptimizerState &&
            isFloat(vt::dtypeOf(changed->current)))
          changed->current = tape_.builder().apply(Elementwise::StopGradient, changed->current);
      runPhase(phase);
    }
    llvm::SetVector<Variable *> unsaved = entry_.trace.assigned;
    unsaved.remove_if([&](Variable *variable) { return results_.contains(variable); });
    for (const NamedVariable &state : llvm::concat<const NamedVariable>(variables, optimizerState_))
      if (unsaved.remove(state.variable))
        addResult(state, state.variable->current);
    if (!unsaved.empty())
      tape_.fail({.message = "this `state` changes in a step, but is not among the model's members",
                  .culprit = unsaved.front()});
    return optimizerState_;
  }

  /// Follows the last metric: if the training asks for it, discards a step that is not finite.
  void finish() {
    if (!training_.skipsNonFinite)
      return;
    vt::GraphBuilder &b = tape_.builder();
    mlir::Value skips = isNonFinite(b, guarded_.front());
    for (mlir::Value tensor : llvm::drop_begin(guarded_))
      skips = b.apply(Elementwise::Or, {skips, isNonFinite(b, tensor)});
    for (Port &port : entry_.outputs)
      if (port.variable || schema::isMetric(*port.role))
        port.value = b.apply(
            Elementwise::Select,
            {skips, port.variable ? port.variable->stored : b.floatConstant(0), port.value});
    mlir::Value skipped = b.convert(skips, b.getF32Type());
    measures_.addPorts(Metric::Kind::Metric, "skipped", skipped, b.floatConstant(1));
  }

private:
  void runPhase(const Phase &phase) {
    const Mean loss = measures_.run(phase);
    guard(phase.qualify("loss"), loss.total);
    const llvm::DenseSet<mlir::Value> reached = reachedByGradient(loss.values);
    const Builder::Tensors gradients = gradientsOf(phase, loss, reached);
    mlir::Value step = entry_.scalar(Role::Step);
    mlir::Value rate = phase.rate(entry_);
    entry_.outputs.push_back({rate, Role::Record, phase.qualify("lr")});

    for (auto [parameter, gradient] : llvm::zip_equal(phase.parameters, gradients))
      addResult(parameter, applyOptimizer(phase, {parameter, gradient, rate, step}, reached));
    defineNorms();
    // The optimizer of one parameter may read the others, so they all change at once.
    for (const auto &[name, variable] : phase.parameters)
      entry_.trace.assign(tape_.builder(), *variable, entry_.outputs[results_.at(variable)].value);
  }

  Builder::Tensors gradientsOf(const Phase &phase, const Mean &loss,
                               const llvm::DenseSet<mlir::Value> &reached) {
    auto parameters = llvm::map_to_vector(
        phase.parameters, [](const NamedVariable &it) { return it.variable->current; });
    auto holdsParameter = [&](const auto &tensors) {
      return llvm::any_of(parameters, [&](mlir::Value it) { return tensors.contains(it); });
    };
    // A model may also learn through its state alone.
    const bool changesState = llvm::any_of(
        entry_.trace.assigned, [](Variable *it) { return it->kind == vt::StateKind::ModelState; });
    if (!changesState && !holdsParameter(reached) && holdsParameter(ancestorsOf(loss.values)))
      tape_.fail(
          {"the loss has no gradient for any weight that is trained, so nothing would be learnt",
           "none passes through `argmax`, `sign`, `floor`, `stop_gradient`, a comparison or an "
           "integer; what counts right answers belongs among the `metrics`"});

    // The terms are differentiated before they are divided by their total weight, so that each
    // gradient is a plain sum over the rows, which micro-batches and ranks can compute in parts.
    vt::GraphBuilder &b = tape_.builder();
    mlir::Value seed = entry_.markRows(loss.weights);
    auto sums = vt::GradOp::create(b, mlir::ValueRange(parameters).getTypes(), loss.values, seed,
                                   parameters);
    mlir::Value zero = b.floatConstant(0);
    mlir::Value scale = b.apply(
        Elementwise::Select, {b.apply(Elementwise::Eq, {loss.totalWeight, zero}), zero,
                              b.apply(Elementwise::Div, {b.floatConstant(1), loss.totalWeight})});
    return llvm::map_to_vector(sums.getResults(), [&](mlir::Value sum) {
      return b.apply(Elementwise::Mul, {sum, scale});
    });
  }

  mlir::Value applyOptimizer(const Phase &phase, const UpdateRequest &request,
                             const llvm::DenseSet<mlir::Value> &reached) {
    entry_.trace.update = Trace::Update{phase.parameters, &reached};
    mlir::Value change = phase.optimizer(entry_, request);
    llvm::StringMap<int> uses;
    for (Variable *state : entry_.trace.update->state) {
      const std::string label = state->label.empty() ? "state" : state->label;
      const int use = uses[label]++;
      optimizerState_.push_back(
          {fmt::format("{}/{}{}", request.parameter.name, phase.qualify(label),
                       use == 0 ? "" : fmt::format(".{}", use)),
           state});
    }
    entry_.trace.update.reset();

    // As in PyTorch, a weight that the loss cannot reach is left alone, and does not even decay. An
    // update that ignores the gradient, such as an average, still acts.
    mlir::Value before = request.parameter.variable->current;
    if (!reached.contains(before)) {
      const llvm::SetVector<mlir::Value> used = ancestorsOf(
          change, [&](mlir::Operation *op) { return op == request.gradient.getDefiningOp(); });
      if (used.contains(request.gradient) && used.contains(before))
        return before;
    }
    return tape_.builder().apply(Elementwise::Add, {before, change});
  }

  void defineNorms() {
    vt::GraphBuilder &b = tape_.builder();
    for (const Trace::GlobalNorm &norm : std::exchange(entry_.trace.norms, {})) {
      mlir::Value total = b.floatConstant(0);
      for (mlir::Value x : norm.operands)
        total = b.apply(Elementwise::Add, {total, sumAll(b, b.apply(Elementwise::Mul, {x, x}))});
      entry_.substitutions[norm.result] = b.apply(Elementwise::Sqrt, total);
    }
  }

  /// A parameter that several phases update has one result, which holds its last value.
  void addResult(const NamedVariable &changed, mlir::Value value) {
    auto [result, isNew] = results_.try_emplace(changed.variable, entry_.outputs.size());
    if (isNew)
      entry_.outputs.push_back({value, {}, changed.name, changed.variable});
    entry_.outputs[result->second].value = value;
    guard(changed.name, value);
  }

  void guard(const std::string &name, mlir::Value tensor) {
    if (!isFloat(vt::dtypeOf(tensor)))
      return;
    guarded_.push_back(tensor);
    if (!training_.skipsNonFinite)
      entry_.outputs.push_back({isNonFinite(tape_.builder(), tensor), Role::NonFinite, name});
  }

  Entry &entry_;
  Tape &tape_;
  const Training &training_;
  Measures &measures_;
  std::vector<mlir::Value> guarded_;
  std::vector<NamedVariable> optimizerState_;
  /// The variables that have a result, and its index.
  llvm::DenseMap<const Variable *, size_t> results_;
};

} // namespace

void Builder::addOptimizerInitialization(llvm::ArrayRef<NamedVariable> state) {
  Tape::Substitutions substitutions;
  for (const auto &[name, variable] : state)
    substitutions[variable->stored] = variable->initial;
  declare(state);
  tape_.emit(*module_, {EntryKind::InitOptimizer}, portsOf(variables_, &Variable::stored),
             portsOf(state, &Variable::initial), substitutions);
}

TracedEntry Builder::addTrainStep(const Training &training, Specialization spec) {
  const bool dedups = training.dataset.dedup == schema::Dedup::Training;
  const bool isFull = spec.key.form == schema::BatchForm::Full;
  constexpr std::string_view kAdvice = "too, so take sizes from `x.shape`";
  if (dedups && !isFull)
    spec.notes.emplace(spec.notes.begin(), Site::Dedup,
                       fmt::format("this compiles the step for {} rows {}", spec.rows, kAdvice));
  else if (isFull && spec.key.length > 0)
    spec.notes.emplace_back(
        Site::Statement,
        fmt::format("the step is compiled for the bucket of length {} {}", spec.length, kAdvice));

  TracedEntry traced = addEntry(spec, [&](Entry &entry) {
    if (dedups)
      entry.counts = entry.addBatch(Role::RowCounts, schema::makeField(DType::F32, {}));
    Measures measures(entry, training.dataset, perToken_);
    TrainStep step(entry, training, measures);
    const std::vector<NamedVariable> state = step.addUpdates(variables_);
    llvm::append_range(entry.inputs, portsOf(state, &Variable::stored));
    if (spec.key == EntryKey{EntryKind::Train})
      addOptimizerInitialization(state);
    client_.moveTo(Site::Statement);
    measures.addRecords();
    step.finish();
  });
  precision_.mark(traced.function);
  std::vector<unsigned> records = traced.resultsOf(Metric::Kind::Record);
  if (!dedups && isolateRecords(traced.function, records, spec.rows))
    traced.isolatedRecords = std::move(records);
  return traced;
}

} // namespace voltaic::step
