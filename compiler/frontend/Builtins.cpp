// The primitives on which lang/std builds. Names that start with `_` are for the library alone.
#include "compiler/frontend/Interpreter.h"
#include "compiler/frontend/Operators.h"

#include <array>
#include <cmath>
#include <limits>

namespace voltaic::frontend {
namespace {

using Values = llvm::ArrayRef<Value>;
using vt::Elementwise;

constexpr std::array kPlannedNames{"attention",
                                   "averaged",
                                   "avg_pool2d",
                                   "batchnorm",
                                   "call",
                                   "concat",
                                   "conv1d",
                                   "conv2d",
                                   "conv_transpose2d",
                                   "cumsum",
                                   "einsum",
                                   "embedding",
                                   "groupnorm",
                                   "groups",
                                   "gru",
                                   "lstm",
                                   "max_pool2d",
                                   "multihead_attention",
                                   "name_of",
                                   "pad",
                                   "record",
                                   "repeat",
                                   "scan",
                                   "split",
                                   "stack",
                                   "take_along_axis",
                                   "upsample",
                                   "vmap",
                                   "weights"};

Value wrap(mlir::Value tensor) { return {Tensor{tensor}}; }

vt::Shape toShape(const Value &value) {
  vt::Shape shape = toIntegers(value, "a shape");
  checkShape(shape);
  return shape;
}

// ---- Plain values ----

Value length(Interpreter &, Values x) {
  if (const auto *tensor = x[0].as<Tensor>())
    return {vt::shapeOf(tensor->value)[toAxis(0, vt::shapeOf(tensor->value))]};
  return {std::ssize(toList(x[0], "the argument of `len`"))};
}

Value toStr(Interpreter &in, Values x) {
  std::string text = show(x[0]);
  in.spend(std::ssize(text));
  return makeText(std::move(text));
}

Value raise(Interpreter &, Values x) {
  throw Error("{}", show(x[0])).help(show(x[1])).as(Error::Kind::Raised);
}

Value requiredArguments(Interpreter &, Values x) {
  const auto *function = x[0].as<FunctionPtr>();
  if (!function)
    throw Error("expected a function, but got {}", describe(x[0]));
  return {(*function)->requiredCount()};
}

Value toFloat(Interpreter &in, Values x) {
  if (x[0].is<Tensor>())
    return wrap(toTensor(in.tape(), x[0], Element::Float, "float"));
  elementOf(x[0], "float");
  return {x[0].is<bool>() ? *x[0].as<bool>() : toNumber(x[0], "the argument of `float`")};
}

Value toInt(Interpreter &in, Values x) {
  if (x[0].is<Tensor>())
    return wrap(toTensor(in.tape(), x[0], Element::Int, "int"));
  if (elementOf(x[0], "int") == Element::Bool)
    return {int64_t{*x[0].as<bool>()}};
  const auto *number = x[0].as<double>();
  return {toInteger(number ? Value{std::trunc(*number)} : x[0], "the argument of `int`")};
}

// ---- Tensors ----

Value full(Interpreter &in, Values x) {
  vt::Shape shape = toShape(x[0]);
  mlir::Value fill = toTensor(in.tape(), x[1], "full");
  if (vt::broadcastShapes(vt::shapeOf(fill), shape) != shape)
    throw Error("cannot fill the shape {} with {}", showShape(shape), showType(fill));
  return wrap(in.tape().builder().broadcastTo(fill, shape));
}

Value literal(Interpreter &in, Values x) {
  if (const auto *list = x[0].as<ListPtr>())
    in.spend((*list)->total);
  return wrap(literalTensor(in.tape(), x[0]));
}

Value iota(Interpreter &in, Values x) {
  vt::Shape shape = toShape(x[0]);
  return wrap(in.tape().builder().iota(shape, toAxis(toInteger(x[1], "`axis`"), shape)));
}

Value uniform(Interpreter &in, Values x) {
  vt::Shape shape = toShape(x[0]);
  return wrap(in.tape().builder().randomUniform(in.nextKey(), shape));
}

Value where(Interpreter &in, Values x) {
  if (x[0].is<bool>() && x[1].isNumber() && x[2].isNumber())
    return x[*x[0].as<bool>() ? 1 : 2];
  return select(in.tape(), x[0], x[1], x[2]);
}

Value axesOf(Interpreter &in, Values x) {
  return makeIntegers(toAxes(x[1], vt::shapeOf(toTensor(in.tape(), x[0], "axis"))));
}

Value reduce(Interpreter &in, Values x, bool isSum) {
  mlir::Value input = toTensor(in.tape(), x[0], Element::Float, isSum ? "sum" : "max");
  vt::Shape kept(vt::shapeOf(input));
  vt::Shape axes = toAxes(x[1], kept);
  bool keepsAxes = toBool(x[2], "`keepdims`");
  if (axes.empty())
    return wrap(input);
  for (int64_t axis : axes)
    kept[axis] = 1;
  vt::GraphBuilder &b = in.tape().builder();
  mlir::Value result = isSum ? b.sum(input, axes) : b.max(input, axes);
  return wrap(keepsAxes ? b.reshape(result, kept) : result);
}

Value gradient(Interpreter &in, Values x) {
  auto isFloatTensor = [](const Value &value) {
    return value.is<Tensor>() && elementOf(value, "grad") == Element::Float;
  };
  if (!isFloatTensor(x[0]) || vt::rankOf(x[0].as<Tensor>()->value) != 0)
    throw Error("`grad` differentiates an f32 scalar, but got {}", describe(x[0]))
        .help("`sum(y)` makes a scalar");
  if (!isFloatTensor(x[1]))
    throw Error("`grad` differentiates with respect to an f32 tensor, but got {}", describe(x[1]));
  vt::GraphBuilder &b = in.tape().builder();
  mlir::Value input = x[1].as<Tensor>()->value;
  return wrap(vt::GradOp::create(b, mlir::TypeRange{input.getType()}, x[0].as<Tensor>()->value,
                                 b.floatConstant(1), mlir::ValueRange{input})
                  .getResult(0));
}

// ---- Weights, state and optimizers ----

Value makeParam(Interpreter &in, Values x) {
  if (in.trace())
    throw Error("a weight cannot be made during a step")
        .help("make the layer or the `param` a member of the model, outside `forward`");
  mlir::Value initial = toTensor(in.tape(), x[0], Element::Float, "param");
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

Value globalNorm(Interpreter &in, Values x) {
  Trace *trace = in.trace();
  if (!trace || !trace->update)
    throw Error("`global_norm` works only inside an optimizer's `update`")
        .help("`norm(x)` is the norm of one tensor");
  Tape &tape = in.tape();
  size_t index = trace->update->normsTaken++;
  if (index == trace->norms.size())
    trace->norms.push_back({tape.placeholder({}, tape.builder().getF32Type()), {}});
  trace->norms[index].operands.push_back(toTensor(tape, x[0], Element::Float, "global_norm"));
  return wrap(trace->norms[index].result);
}

class Registry {
public:
  explicit Registry(Scope &scope) : scope_(scope) {}

  void add(std::string_view name, std::vector<Function::Parameter> parameters, Builtin body,
           bool initializes = false) {
    Function function{name, std::move(parameters), std::move(body)};
    function.initializes = initializes;
    scope_.bind(name, Namespace::Function, {{std::make_shared<const Function>(function)}});
  }

  void addMath(std::string_view name, Elementwise kind,
               std::vector<Function::Parameter> parameters = {{"x"}}) {
    add(name, std::move(parameters),
        [=](Interpreter &in, Values x) { return applyMath(in.tape(), kind, x, name); });
  }

private:
  Scope &scope_;
};

void addMath(Registry &registry) {
  registry.addMath("abs", Elementwise::Abs);
  registry.addMath("floor", Elementwise::Floor);
  registry.addMath("sqrt", Elementwise::Sqrt);
  registry.addMath("exp", Elementwise::Exp);
  registry.addMath("expm1", Elementwise::Expm1);
  registry.addMath("log", Elementwise::Log);
  registry.addMath("log1p", Elementwise::Log1p);
  registry.addMath("sin", Elementwise::Sin);
  registry.addMath("cos", Elementwise::Cos);
  registry.addMath("tanh", Elementwise::Tanh);
  registry.addMath("erf", Elementwise::Erf);
  registry.addMath("stop_gradient", Elementwise::StopGradient);
  registry.addMath("maximum", Elementwise::Max, {{"a"}, {"b"}});
  registry.addMath("minimum", Elementwise::Min, {{"a"}, {"b"}});
  registry.addMath("fma", Elementwise::Fma, {{"a"}, {"b"}, {"c"}});
}

void addTensors(Registry &registry) {
  registry.add("full", {{"shape"}, {"value"}}, full);
  registry.add("tensor", {{"values"}}, literal);
  registry.add("_iota", {{"shape"}, {"axis"}}, iota);
  registry.add("_uniform", {{"shape"}}, uniform);
  registry.add("where", {{"condition"}, {"a"}, {"b"}}, where);
  registry.add("_axes", {{"x"}, {"axis"}}, axesOf);
  registry.add("_sum", {{"x"}, {"axis"}, {"keepdims"}},
               [](Interpreter &in, Values x) { return reduce(in, x, /*isSum=*/true); });
  registry.add("_max", {{"x"}, {"axis"}, {"keepdims"}},
               [](Interpreter &in, Values x) { return reduce(in, x, /*isSum=*/false); });
  registry.add("reshape", {{"x"}, {"shape"}}, [](Interpreter &in, Values x) {
    return wrap(
        reshape(in.tape(), toTensor(in.tape(), x[0], "reshape"), toIntegers(x[1], "a shape")));
  });
  registry.add("transpose", {{"x"}, {"axes", Value{}}}, [](Interpreter &in, Values x) {
    return wrap(transpose(in.tape(), toTensor(in.tape(), x[0], "transpose"), x[1]));
  });
  registry.add("weighted", {{"values"}, {"weights"}}, [](Interpreter &in, Values x) {
    return Value{attachWeights(in.tape(), x[0], x[1])};
  });
  registry.add("grad", {{"scalar"}, {"x"}}, gradient);
  registry.add("param", {{"value"}, {"trainable", Value{true}}}, makeParam, /*initializes=*/true);
  registry.add("state", {{"value"}}, makeState, /*initializes=*/true);
  registry.add("global_norm", {{"grad"}}, globalNorm);
}

} // namespace

void addBuiltins(Scope &scope) {
  scope.bind("none", Namespace::Variable, {});
  scope.bind("inf", Namespace::Variable, {{std::numeric_limits<double>::infinity()}});
  Registry registry(scope);
  registry.add("len", {{"x"}}, length);
  registry.add("str", {{"x"}}, toStr);
  registry.add("type_of", {{"x"}},
               [](Interpreter &, Values x) { return makeText(std::string(typeName(x[0]))); });
  registry.add("error", {{"message"}, {"help", makeText("")}}, raise);
  registry.add("_required_arguments", {{"function"}}, requiredArguments);
  registry.add("float", {{"x"}}, toFloat);
  registry.add("int", {{"x"}}, toInt);
  addMath(registry);
  addTensors(registry);
}

void refuseIfPlanned(std::string_view name) {
  if (llvm::is_contained(kPlannedNames, name))
    throw Error::unsupported(fmt::format("`{}`", name));
}

std::vector<std::string> plannedNames() { return {kPlannedNames.begin(), kPlannedNames.end()}; }

} // namespace voltaic::frontend
