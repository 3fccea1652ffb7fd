// The built-ins that make weights and state, treat weights as values, and report on a step.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Members.h"
#include "compiler/frontend/Mistakes.h"
#include "compiler/step/Dependence.h"
#include "compiler/step/Lookups.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/IR/IRMapping.h>

#include <fnmatch.h>

namespace voltaic::frontend::builtins {
namespace {

// ---- Making ----

Value makeParam(Interpreter &in, Values x) {
  if (in.trace())
    throw Error("a weight cannot be made during a step")
        .help("make the layer or the `param` a member of the model, outside `forward`");
  mlir::Value initial = toTensor(in.tape(), x[0], DType::F32, "param");
  Persistent &weight = in.tape().addPersistent(vt::StateKind::Weight, initial, in.initializerKey());
  weight.trainable = toBool(x[1], "`trainable`");
  return wrap(weight.stored);
}

Value makeState(Interpreter &in, Values x) {
  Trace *trace = in.trace();
  if (trace && !trace->update)
    throw Error("a `state` cannot be made during a step, except by an optimizer")
        .help("make it a member of the model, outside `forward`");
  Persistent &state = in.tape().addPersistent(
      trace ? vt::StateKind::OptimizerState : vt::StateKind::ModelState,
      toTensor(in.tape(), x[0], "state"), trace ? vt::Key{} : in.initializerKey());
  if (trace)
    trace->update->state.push_back(&state);
  return {StateRef{&state}};
}

// ---- Weights as values ----

const Instance &toModel(const Value &value, std::string_view name) {
  if (!value.is<InstancePtr>())
    throw Error("`{}` takes a model, but got {}", name, describe(value));
  return **value.as<InstancePtr>();
}

std::vector<NamedTensor> weightsOf(Interpreter &in, const Instance &model) {
  std::vector<NamedTensor> weights = findMembers(in, model).tensors;
  std::erase_if(weights, [](const auto &it) { return it.tensor->kind != vt::StateKind::Weight; });
  std::ranges::sort(weights, {}, &NamedTensor::name);
  return weights;
}

Value weights(Interpreter &in, Values x) {
  std::vector<Value> items;
  if (!x[0].is<None>()) {
    for (const NamedTensor &weight : weightsOf(in, toModel(x[0], "weights")))
      items.push_back(wrap(weight.tensor->stored));
  } else if (in.trace() && in.trace()->update) {
    for (const step::NamedVariable &parameter : in.trace()->update->parameters)
      items.push_back(wrap(parameter.variable->current));
  } else {
    throw Error("`weights` needs a model, except inside an optimizer's `update`");
  }
  return makeList(std::move(items));
}

Value weightName(Interpreter &in, Values x) {
  const auto *tensor = x[0].as<Tensor>();
  const Persistent *weight = tensor ? in.tape().findPersistent(tensor->value) : nullptr;
  if (!weight)
    throw Error("`name_of` takes a weight, but got {}", describe(x[0]))
        .help("what is computed from a weight has no name");
  if (weight->path.empty())
    throw Error("this weight has no name yet: it gets one when a model that holds it is complete");
  return makeText(weight->path);
}

/// Maps the model's weights to the `given` ones, and recomputes the members that depend on them.
mlir::IRMapping replaceWeights(Interpreter &in, const Instance &model, const Value &given) {
  Tape &tape = in.tape();
  const std::vector<NamedTensor> own = weightsOf(in, model);
  const std::vector<Value> &others = toList(given, "`weights`");
  if (others.size() != own.size())
    throw Error("`{}` has {} weights, but `call` got {}", model.name, own.size(), others.size());
  mlir::IRMapping replaced;
  for (auto [weight, other] : llvm::zip_equal(own, others)) {
    mlir::Value tensor = toTensor(tape, read(other), DType::F32, "call");
    if (tensor.getType() != weight.tensor->stored.getType())
      throw Error("the weight `{}` is {}, but `call` got {} for it", weight.name,
                  showType(weight.tensor->stored), showType(tensor))
          .help("`weights(model)` gives the order");
    replaced.map(weight.tensor->stored, tensor);
  }

  llvm::SetVector<mlir::Operation *> ops;
  for (mlir::Value source : step::ancestorsOf(findMembers(in, model).computed))
    if (mlir::Operation *op = source.getDefiningOp())
      ops.insert(op);
  auto sorted = ops.takeVector();
  llvm::sort(sorted, [](mlir::Operation *a, mlir::Operation *b) { return a->isBeforeInBlock(b); });
  for (mlir::Operation *op : sorted)
    if (llvm::any_of(op->getOperands(), [&](mlir::Value it) { return replaced.contains(it); }))
      tape.builder().clone(*op, replaced);
  return replaced;
}

/// Calls the model as it is, and then points the new ops at the other weights.
Value callWithWeights(Interpreter &in, const Value &model, const Value &inputs,
                      const Value &weights) {
  mlir::IRMapping replaced = replaceWeights(in, toModel(model, "call"), weights);
  vt::GraphBuilder &b = in.tape().builder();
  // A weight that is passed as an input must not be replaced, so it goes through an identity.
  Value shielded = mapLeaves(inputs, [&](const Value &leaf) {
    const auto *tensor = leaf.as<Tensor>();
    if (!tensor || !replaced.contains(tensor->value) || !isFloat(vt::dtypeOf(tensor->value)))
      return leaf;
    return wrap(b.apply(vt::Elementwise::WithGradientOf, {tensor->value, tensor->value}));
  });
  mlir::Operation *start = b.intConstant(0).getDefiningOp();
  Value result = in.call(model, {toList(shielded, "")});

  for (mlir::Operation *op = start; op; op = op->getNextNode())
    for (mlir::OpOperand &operand : op->getOpOperands())
      operand.set(replaced.lookupOrDefault(operand.get()));
  return mapLeaves(result, [&](const Value &leaf) {
    const auto *tensor = leaf.as<Tensor>();
    return tensor ? Value{Tensor{replaced.lookupOrDefault(tensor->value), tensor->weights}} : leaf;
  });
}

Value call(Interpreter &in, Values x) {
  const std::vector<Value> &inputs = toList(x[1], "the inputs of `call`");
  Value result;
  auto run = [&] {
    result = x[2].is<None>() ? in.call(x[0], {inputs}) : callWithWeights(in, x[0], x[1], x[2]);
  };
  if (x[3].is<None>()) {
    run();
  } else if (Trace *trace = in.trace()) {
    llvm::SaveAndRestore mode(trace->training, toBool(x[3], "`training`"));
    run();
  } else {
    Trace own{.training = toBool(x[3], "`training`")};
    in.runTraced(own, run);
  }
  return result;
}

// ---- Inside a step ----

Value globalNorm(Interpreter &in, Values x) {
  Trace *trace = in.trace();
  if (!trace || !trace->update)
    throw Error("`global_norm` works only inside an optimizer's `update`")
        .help("`norm(x)` is the norm of one tensor");
  return wrap(trace->globalNorm(in.tape(), toTensor(in.tape(), x[0], DType::F32, "global_norm")));
}

Value lookedUp(Interpreter &in, Values x) {
  Trace *trace = in.trace();
  if (!trace || !trace->update)
    throw Error("`looked_up` works only inside an optimizer's `update`");
  const auto *tensor = x[0].as<Tensor>();
  auto isGiven = [&](const step::NamedVariable &it) {
    return it.variable->current == tensor->value;
  };
  if (!tensor || llvm::none_of(trace->update->parameters, isGiven))
    throw Error("`looked_up` takes a weight that is being trained, but got {}", describe(x[0]))
        .help("pass the `weight` of `update` as it is");
  vt::GraphBuilder &b = in.tape().builder();
  mlir::Value marks = step::markLookedUpRows(b, tensor->value, *trace->update->reached);
  if (!marks)
    return wrap(b.boolConstant(true));
  vt::Shape shape(vt::rankOf(tensor->value), 1);
  shape.front() = vt::shapeOf(marks).front();
  return wrap(b.broadcast(marks, shape, 0));
}

Value record(Interpreter &in, Values x) {
  const std::string &name = toText(x[0], "the name of a record");
  requireFreeMetricName(name);
  mlir::Value scalar = toTensor(in.tape(), x[1], DType::F32, "record");
  if (vt::rankOf(scalar) != 0)
    throw Error("`record` takes a scalar, but got {}", show(x[1])).help("`mean(x)` makes one");
  vt::GraphBuilder &b = in.tape().builder();
  if (Trace *trace = in.trace())
    trace->record(b, name, b.apply(vt::Elementwise::StopGradient, scalar));
  return {Unit{}};
}

} // namespace

void addWeights(Scope &scope) {
  add(scope, "param", {{"value"}, {"trainable", Value{true}}}, makeParam, /*initializes=*/true);
  add(scope, "state", {{"value"}}, makeState, /*initializes=*/true);
  add(scope, "weights", {{"model", Value{}}}, weights);
  add(scope, "name_of", {{"weight"}}, weightName);
  add(scope, "matches", {{"name"}, {"pattern"}}, [](Interpreter &, Values x) {
    return Value{fnmatch(toText(x[1], "a pattern").c_str(), toText(x[0], "a name").c_str(), 0) ==
                 0};
  });
  add(scope, "call", {{"model"}, {"inputs"}, {"weights", Value{}}, {"training", Value{}}}, call);
  add(scope, "global_norm", {{"grad"}}, globalNorm);
  add(scope, "looked_up", {{"weight"}}, lookedUp);
  add(scope, "record", {{"name"}, {"scalar"}}, record);
}

} // namespace voltaic::frontend::builtins
