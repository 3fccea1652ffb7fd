// The built-ins for plain values, for making and reducing tensors, and for derivatives.
#include "compiler/frontend/Builtins.h"

#include "compiler/frontend/Integers.h"
#include "compiler/frontend/Operators.h"
#include "compiler/frontend/Sums.h"
#include "compiler/step/Dependence.h"

#include <cmath>
#include <limits>

namespace voltaic::frontend {
namespace builtins {
namespace {

using vt::Elementwise;

/// Adds the built-in `name(x, axis, keepdims)`.
void addReduction(Scope &scope, std::string_view name, decltype(&maxOver) reduce) {
  add(scope, name, {{"x"}, {"axis"}, {"keepdims"}}, [=](Interpreter &in, Values x) {
    mlir::Value input = toTensor(in.tape(), x[0], name.substr(name.rfind('_') + 1));
    vt::Shape axes = toAxes(x[1], vt::shapeOf(input));
    return wrap(reduce(in, input, axes, toBool(x[2], "`keepdims`")));
  });
}

bool isFloatTensor(const Value &value) {
  return value.is<Tensor>() && dtypeOf(value, "grad") == DType::F32;
}

Value gradient(Interpreter &in, Values x) {
  if (!isFloatTensor(x[0]) || vt::rankOf(x[0].as<Tensor>()->value) != 0)
    throw Error("`grad` differentiates an f32 scalar, but got {}", describe(x[0]))
        .help("`sum(y)` makes a scalar");
  llvm::SmallVector<mlir::Value> inputs;
  mapLeaves(x[1], [&](const Value &leaf) {
    if (!isFloatTensor(leaf))
      throw Error("`grad` differentiates with respect to an f32 tensor, but got {}",
                  describe(leaf));
    inputs.push_back(leaf.as<Tensor>()->value);
    return leaf;
  });
  if (inputs.empty())
    return x[1];
  const auto sources = step::ancestorsOf(x[0].as<Tensor>()->value);
  if (llvm::none_of(inputs, [&](mlir::Value input) { return sources.contains(input); }))
    throw Error("the scalar in `grad` was not computed from {}", describe(x[1]))
        .help("a slice is a new tensor: write `grad(s, x)[:, :1]`, not `grad(s, x[:, :1])`");
  vt::GraphBuilder &b = in.tape().builder();
  auto op = vt::GradOp::create(b, mlir::ValueRange(inputs).getTypes(), x[0].as<Tensor>()->value,
                               b.floatConstant(1), inputs);
  auto next = op.getResults().begin();
  return mapLeaves(x[1], [&](const Value &) { return wrap(*next++); });
}

void addMath(Scope &scope) {
  auto addOne = [&](std::string_view name, Elementwise kind,
                    std::vector<Function::Parameter> parameters = {{"x"}}) {
    add(scope, name, std::move(parameters),
        [=](Interpreter &in, Values x) { return applyMath(in.tape(), kind, x, name); });
  };
  addOne("abs", Elementwise::Abs);
  addOne("floor", Elementwise::Floor);
  addOne("sqrt", Elementwise::Sqrt);
  addOne("exp", Elementwise::Exp);
  addOne("expm1", Elementwise::Expm1);
  addOne("log", Elementwise::Log);
  addOne("log1p", Elementwise::Log1p);
  addOne("sin", Elementwise::Sin);
  addOne("cos", Elementwise::Cos);
  addOne("tanh", Elementwise::Tanh);
  addOne("erf", Elementwise::Erf);
  addOne("stop_gradient", Elementwise::StopGradient);
  addOne("maximum", Elementwise::Max, {{"a"}, {"b"}});
  addOne("minimum", Elementwise::Min, {{"a"}, {"b"}});
  addOne("fma", Elementwise::Fma, {{"a"}, {"b"}, {"c"}});
}

void addPlain(Scope &scope) {
  scope.bind("none", Namespace::Variable, {});
  scope.bind("inf", Namespace::Variable, {{std::numeric_limits<double>::infinity()}});
  add(scope, "len", {{"x"}}, [](Interpreter &, Values x) {
    if (const auto *tensor = x[0].as<Tensor>())
      return Value{vt::shapeOf(tensor->value)[toAxis(0, vt::shapeOf(tensor->value))]};
    return Value{std::ssize(toList(x[0], "the argument of `len`"))};
  });
  add(scope, "str", {{"x"}}, [](Interpreter &in, Values x) {
    std::string text = show(x[0]);
    in.spend(std::ssize(text));
    return makeText(std::move(text));
  });
  add(scope, "type_of", {{"x"}},
      [](Interpreter &, Values x) { return makeText(std::string(typeName(x[0]))); });
  add(scope, "error", {{"message"}, {"help", makeText("")}}, [](Interpreter &, Values x) -> Value {
    throw Error("{}", show(x[0])).help(show(x[1])).as(Error::Kind::Raised);
  });
  add(scope, "_required_arguments", {{"function"}}, [](Interpreter &, Values x) {
    const auto *function = x[0].as<FunctionPtr>();
    if (!function)
      throw Error("expected a function, but got {}", describe(x[0]));
    return Value{(*function)->requiredCount()};
  });
  add(scope, "float", {{"x"}}, [](Interpreter &in, Values x) {
    if (x[0].is<Tensor>())
      return wrap(toTensor(in.tape(), x[0], DType::F32, "float"));
    dtypeOf(x[0], "float");
    return Value{x[0].is<bool>() ? *x[0].as<bool>() : toNumber(x[0], "the argument of `float`")};
  });
  add(scope, "int", {{"x"}}, [](Interpreter &in, Values x) {
    if (x[0].is<Tensor>())
      return wrap(toTensor(in.tape(), x[0], DType::I32, "int"));
    if (dtypeOf(x[0], "int") == DType::Bool)
      return Value{int64_t{*x[0].as<bool>()}};
    const auto *number = x[0].as<double>();
    return Value{toInteger(number ? Value{std::trunc(*number)} : x[0], "the argument of `int`")};
  });
}

void addTensors(Scope &scope) {
  add(scope, "full", {{"shape"}, {"value"}}, [](Interpreter &in, Values x) {
    vt::Shape shape = toShape(x[0]);
    mlir::Value fill = toTensor(in.tape(), x[1], "full");
    if (!broadcastsTo(fill, shape))
      throw Error("cannot fill the shape {} with {}", showShape(shape), showType(fill));
    return wrap(in.tape().builder().broadcastTo(fill, shape));
  });
  add(scope, "tensor", {{"values"}}, [](Interpreter &in, Values x) {
    if (const auto *list = x[0].as<ListPtr>())
      in.spend((*list)->total);
    return wrap(literalTensor(in.tape(), x[0]));
  });
  add(scope, "iota", {{"shape"}, {"axis"}}, [](Interpreter &in, Values x) {
    vt::Shape shape = toShape(x[0]);
    return wrap(in.tape().builder().iota(shape, toAxis(toInteger(x[1], "`axis`"), shape)));
  });
  add(scope, "_uniform", {{"shape"}}, [](Interpreter &in, Values x) {
    vt::Shape shape = toShape(x[0]);
    return wrap(in.tape().builder().randomUniform(in.nextKey(), shape));
  });
  add(scope, "where", {{"condition"}, {"a"}, {"b"}}, [](Interpreter &in, Values x) {
    if (x[0].is<bool>() && x[1].isNumber() && x[2].isNumber())
      return x[*x[0].as<bool>() ? 1 : 2];
    return select(in.tape(), x[0], x[1], x[2]);
  });
  add(scope, "_axes", {{"x"}, {"axis"}}, [](Interpreter &in, Values x) {
    return makeIntegers(toAxes(x[1], vt::shapeOf(toTensor(in.tape(), x[0], "axis"))));
  });
  addReduction(scope, "_sum", sumOver);
  addReduction(scope, "_float_sum", floatSumOver);
  addReduction(scope, "_max", maxOver);
  // Every element of the i32 or bool tensor is known to lie within these two.
  add(scope, "_bounds", {{"x"}}, [](Interpreter &in, Values x) {
    auto [lowest, highest] = boundsOf(toTensor(in.tape(), x[0], DType::I32, "_bounds"));
    return makeIntegers({lowest, highest});
  });
  add(scope, "_stop_on_overflow", {{"wrapped"}}, [](Interpreter &in, Values x) {
    stopOnOverflow(in, toTensor(in.tape(), x[0], DType::Bool, "_stop_on_overflow"), "a sum");
    return Value{Unit{}};
  });
  add(scope, "reshape", {{"x"}, {"shape"}}, [](Interpreter &in, Values x) {
    return wrap(
        reshape(in.tape(), toTensor(in.tape(), x[0], "reshape"), toIntegers(x[1], "a shape")));
  });
  add(scope, "transpose", {{"x"}, {"axes", Value{}}}, [](Interpreter &in, Values x) {
    return wrap(transpose(in.tape(), toTensor(in.tape(), x[0], "transpose"), x[1]));
  });
  add(scope, "weighted", {{"values"}, {"weights"}},
      [](Interpreter &in, Values x) { return Value{attachWeights(in.tape(), x[0], x[1])}; });
  add(scope, "grad", {{"scalar"}, {"x"}}, gradient);
  add(scope, "with_gradient_of", {{"value"}, {"stand_in"}}, [](Interpreter &in, Values x) {
    return elementwise(in.tape(), Elementwise::WithGradientOf, x, DType::F32, "with_gradient_of");
  });
}

} // namespace

vt::Shape toShape(const Value &value) {
  vt::Shape shape = toIntegers(value, "a shape");
  checkShape(shape);
  return shape;
}

void add(Scope &scope, std::string_view name, std::vector<Function::Parameter> parameters,
         Builtin body, bool initializes) {
  Function function{name, std::move(parameters), std::move(body)};
  function.initializes = initializes;
  scope.bind(name, Namespace::Function, {{std::make_shared<const Function>(function)}});
}

Function::Parameter rest(std::string_view name) {
  return {.name = name, .fallback = makeList({}), .isRest = true};
}

Value mapLeaves(const Value &value, llvm::function_ref<Value(const Value &)> f) {
  const auto *list = value.as<ListPtr>();
  if (!list)
    return f(read(value));
  std::vector<Value> items;
  for (const Value &item : (*list)->items)
    items.push_back(mapLeaves(item, f));
  return makeList(std::move(items));
}

} // namespace builtins

void addBuiltins(Scope &scope) {
  using namespace builtins;
  for (auto *addAll :
       {addPlain, addMath, addTensors, addIndexing, addEinsum, addLoops, addWeights, addMistakes})
    addAll(scope);
}

} // namespace voltaic::frontend
