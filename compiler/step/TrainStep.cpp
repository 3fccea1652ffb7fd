#include "compiler/step/TrainStep.h"

#include "compiler/step/Dependence.h"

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

} // namespace

std::vector<NamedVariable> TrainStep::addUpdates(llvm::ArrayRef<NamedVariable> variables) {
  for (const Phase &phase : training_.phases) {
    // A phase takes what the earlier ones have changed as given, and not as a path for gradients.
    for (Variable *changed : entry_.trace.assigned)
      if (changed->kind != vt::StateKind::OptimizerState && isFloat(vt::dtypeOf(changed->current)))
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

void TrainStep::runPhase(const Phase &phase) {
  const Mean loss = measures_.run(phase);
  losses_.push_back(loss.total);
  guard(phase.qualify("loss"), loss.total);
  const llvm::DenseSet<mlir::Value> reached = reachedByGradient(loss.values);
  const std::vector<mlir::Value> gradients = gradientsOf(phase, loss, reached);
  mlir::Value step = entry_.scalar(Role::Step);
  mlir::Value rate = phase.rate(entry_);
  entry_.outputs.push_back({rate, Role::Record, phase.qualify("lr")});

  for (auto [parameter, gradient] : llvm::zip_equal(phase.parameters, gradients))
    addResult(parameter, applyOptimizer(phase, {parameter, gradient, rate, step},
                                        reached.contains(parameter.variable->current)));
  defineNorms();
  // The optimizer of one parameter may read the others, so they all change at once.
  for (const auto &[name, variable] : phase.parameters)
    entry_.trace.assign(tape_.builder(), *variable, entry_.outputs[results_.at(variable)].value);
}

std::vector<mlir::Value> TrainStep::gradientsOf(const Phase &phase, const Mean &loss,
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
  auto sums =
      vt::GradOp::create(b, mlir::ValueRange(parameters).getTypes(), loss.values, seed, parameters);
  mlir::Value zero = b.floatConstant(0);
  mlir::Value scale = b.apply(Elementwise::Select,
                              {b.apply(Elementwise::Eq, {loss.totalWeight, zero}), zero,
                               b.apply(Elementwise::Div, {b.floatConstant(1), loss.totalWeight})});
  std::vector<mlir::Value> means;
  for (mlir::Value sum : sums.getResults())
    means.push_back(b.apply(Elementwise::Mul, {sum, scale}));
  return means;
}

mlir::Value TrainStep::applyOptimizer(const Phase &phase, const UpdateRequest &request,
                                      bool hasGradient) {
  entry_.trace.update = Trace::Update{phase.parameters};
  mlir::Value change = phase.optimizer(entry_, request);
  llvm::StringMap<int> uses;
  for (Variable *state : entry_.trace.update->state) {
    const std::string label = state->label.empty() ? "state" : state->label;
    const int use = uses[label]++;
    optimizerState_.push_back({fmt::format("{}/{}{}", request.parameter.name, phase.qualify(label),
                                           use == 0 ? "" : fmt::format(".{}", use)),
                               state});
  }
  entry_.trace.update.reset();

  // As in PyTorch, a weight that the loss cannot reach is left alone, and does not even decay. An
  // update that ignores the gradient, such as an average, still acts.
  mlir::Value before = request.parameter.variable->current;
  if (!hasGradient) {
    const llvm::SetVector<mlir::Value> used = ancestorsOf(
        change, [&](mlir::Operation *op) { return op == request.gradient.getDefiningOp(); });
    if (used.contains(request.gradient) && used.contains(before))
      return before;
  }
  return tape_.builder().apply(Elementwise::Add, {before, change});
}

void TrainStep::defineNorms() {
  vt::GraphBuilder &b = tape_.builder();
  for (const Trace::GlobalNorm &norm : std::exchange(entry_.trace.norms, {})) {
    mlir::Value total = b.floatConstant(0);
    for (mlir::Value x : norm.operands)
      total = b.apply(Elementwise::Add, {total, sumAll(b, b.apply(Elementwise::Mul, {x, x}))});
    entry_.substitutions[norm.result] = b.apply(Elementwise::Sqrt, total);
  }
}

/// A parameter that several phases update has one result, which holds its last value.
void TrainStep::addResult(const NamedVariable &changed, mlir::Value value) {
  auto [result, isNew] = results_.try_emplace(changed.variable, entry_.outputs.size());
  if (isNew)
    entry_.outputs.push_back({value, {}, changed.name, changed.variable});
  entry_.outputs[result->second].value = value;
  guard(changed.name, value);
}

void TrainStep::guard(const std::string &name, mlir::Value tensor) {
  if (!training_.skipsNonFinite && isFloat(vt::dtypeOf(tensor)))
    entry_.outputs.push_back({isNonFinite(tape_.builder(), tensor), Role::NonFinite, name});
}

void TrainStep::finish() {
  if (!training_.skipsNonFinite)
    return;
  vt::GraphBuilder &b = tape_.builder();
  std::vector<mlir::Value> watched = losses_;
  for (const Port &port : entry_.outputs)
    if (port.variable && isFloat(vt::dtypeOf(port.value)))
      watched.push_back(port.value);
  mlir::Value skips = isNonFinite(b, watched.front());
  for (mlir::Value tensor : llvm::drop_begin(watched))
    skips = b.apply(Elementwise::Or, {skips, isNonFinite(b, tensor)});
  for (Port &port : entry_.outputs)
    if (port.variable || schema::isMetric(*port.role))
      port.value =
          b.apply(Elementwise::Select,
                  {skips, port.variable ? port.variable->stored : b.floatConstant(0), port.value});
  mlir::Value skipped = b.convert(skips, b.getF32Type());
  measures_.addPorts(Metric::Kind::Metric, "skipped", skipped, b.floatConstant(1));
}

} // namespace voltaic::step
