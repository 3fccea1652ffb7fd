#include "test/graph/RandomGraph.h"

#include "test/graph/Dice.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <limits>

namespace voltaic::testing {

using llvm::ArrayRef;
using mlir::Value;
using reference::Tensor;
using vt::Elementwise;
using vt::rankOf;
using vt::Shape;
using vt::shapeOf;
using enum Elementwise;

namespace {

/// Both limits keep the interpreter quick.
constexpr int64_t kMostElements = 12'000;
constexpr int64_t kMostProducts = 1'500'000;
constexpr int64_t kHighestRank = 4;

constexpr int64_t kSmallSizes[] = {1, 2, 3, 5, 7};
constexpr int64_t kTileSizes[] = {8, 13, 16, 17, 31, 32, 33, 49, 64, 65};
constexpr int64_t kLongSizes[] = {97, 129, 255, 256, 257, 263, 513};

using Limits = std::numeric_limits<float>;
constexpr float kInfinity = Limits::infinity();
/// Those that rewrites and kernels treat specially.
constexpr float kNotableFloats[] = {0.0F, -0.0F, 1.0F, -1.0F, 2.0F, 0.5F, -0.5F, 3.0F, 0.1F, -2.0F};
constexpr float kEdgeFloats[] = {
    Limits::quiet_NaN(), kInfinity,     -kInfinity, -0.0F, Limits::denorm_min(),
    -Limits::min(),      Limits::max(), 3e9F,       -3e9F, -100.0F};
constexpr int32_t kNotableInts[] = {0, 1, -1, 2, 7, 31, 33, INT32_MAX, INT32_MIN};

int64_t countOf(ArrayRef<int64_t> shape) { return llvm::product_of(shape); }

Shape gather(ArrayRef<int64_t> table, ArrayRef<int64_t> indices) {
  Shape picked;
  for (int64_t index : indices)
    picked.push_back(table[index]);
  return picked;
}

/// Every roll is a statement of its own or stands in braces, because the order in which a call's
/// arguments are evaluated differs between compilers.
class Generator {
public:
  Generator(mlir::MLIRContext &context, uint64_t seed, const RandomGraphOptions &options)
      : options(options), dice(seed), b(mlir::UnknownLoc::get(&context), &context),
        withEdgeValues(dice.oneIn(4)),
        sizes{dice.pick(kSmallSizes), dice.pick(kSmallSizes), dice.pick(kTileSizes),
              dice.pick(kTileSizes),  dice.pick(kTileSizes),  dice.pick(kLongSizes)} {}

  RandomGraph run() {
    graph.module = mlir::ModuleOp::create(b.getLoc());
    b.setInsertionPointToEnd(graph.module->getBody());
    graph.function = mlir::func::FuncOp::create(b, options.function, b.getFunctionType({}, {}));
    b.setInsertionPointToEnd(graph.function.addEntryBlock());

    Shape first = randomShape(dice.between(1, 3));
    floatArgument(first, options.state);
    for (int count = 0; count < options.draws; ++count)
      floats.push_back(draw());
    finish();
    return std::move(graph);
  }

private:
  // ---- Shapes ----

  int64_t sizeUpTo(int64_t limit) {
    int64_t size = dice.pick(sizes);
    return size <= limit ? size : std::clamp<int64_t>(dice.pick(kSmallSizes), 1, limit);
  }

  Shape randomShape(int64_t rank) {
    Shape shape;
    while (std::ssize(shape) < rank)
      shape.push_back(sizeUpTo(kMostElements / countOf(shape)));
    dice.shuffle(shape);
    return shape;
  }

  Shape permutation(int64_t rank) {
    Shape axes = llvm::to_vector(llvm::seq(rank));
    dice.shuffle(axes);
    return axes;
  }

  Shape someAxes(int64_t rank, int64_t count) {
    Shape axes = permutation(rank);
    axes.resize(count);
    llvm::sort(axes);
    return axes;
  }

  // ---- Operands ----

  Tensor randomFloats(ArrayRef<int64_t> shape) {
    Tensor tensor = Tensor::zeros(mlir::RankedTensorType::get(shape, b.getF32Type()));
    for (double &value : tensor.values)
      value = dice.oneIn(16) ? dice.pick(kNotableFloats) : dice.uniform(-2, 2);
    // Few, or every sum would be NaN.
    for (int64_t count = withEdgeValues ? dice.between(0, 3) : 0; count > 0; --count) {
      int64_t index = dice.below(std::ssize(tensor.values));
      tensor.values[index] = dice.pick(kEdgeFloats);
    }
    return tensor;
  }

  Value argument(Tensor tensor) {
    Value value = graph.function.front().addArgument(tensor.type, b.getLoc());
    graph.arguments.push_back(std::move(tensor));
    return value;
  }

  Value floatArgument(ArrayRef<int64_t> shape, bool isState) {
    Value value = argument(randomFloats(shape));
    floats.push_back(value);
    if (isState)
      states.push_back(value);
    return value;
  }

  Value floatArgument(ArrayRef<int64_t> shape) {
    return floatArgument(shape, options.state && dice.oneIn(2));
  }

  Value intArgument(ArrayRef<int64_t> shape) {
    Tensor tensor = Tensor::zeros(mlir::RankedTensorType::get(shape, b.getI32Type()));
    for (double &value : tensor.values)
      value = dice.oneIn(4) ? dice.pick(kNotableInts) : static_cast<int32_t>(dice.next());
    return argument(std::move(tensor));
  }

  /// Null half of the time.
  Value liveBound(int64_t size) {
    if (dice.oneIn(2))
      return {};
    int64_t live = dice.pick({int64_t{0}, int64_t{1}, size - 1, size, dice.between(0, size),
                              dice.between(size / 2, size)});
    return argument({mlir::RankedTensorType::get({}, b.getI32Type()), {static_cast<double>(live)}});
  }

  /// Mostly the latest, which makes long chains; sometimes an old one, which gets several uses.
  Value recentFloat(int64_t leastRank = 0) {
    Value x = dice.oneIn(3) ? dice.pick(floats) : floats.back();
    return rankOf(x) >= leastRank ? x : floatArgument(randomShape(leastRank + dice.below(2)));
  }

  Value floatOfShape(ArrayRef<int64_t> shape) {
    auto fitting = llvm::filter_to_vector(floats, [&](Value x) { return shapeOf(x) == shape; });
    return fitting.empty() || dice.oneIn(3) ? floatArgument(shape) : dice.pick(fitting);
  }

  /// As `floatOfShape`, but also constants and views.
  Value floatOperand(ArrayRef<int64_t> shape) {
    int64_t rank = std::ssize(shape);
    switch (dice.below(10)) {
    case 0:
    case 1:
      return b.floatConstant(withEdgeValues && dice.oneIn(4) ? dice.pick(kEdgeFloats)
                                                             : dice.pick(kNotableFloats),
                             shape);
    case 2:
    case 3: {
      Shape axes = someAxes(rank, dice.between(0, rank));
      Shape compact = gather(shape, axes);
      for (int64_t &size : compact)
        size = dice.oneIn(6) ? 1 : size;
      bool constant = countOf(compact) < 100 && dice.oneIn(3);
      return b.broadcast(constant ? denseConstant(compact) : floatOfShape(compact), shape, axes);
    }
    case 4: {
      Shape axes = permutation(rank);
      return b.transpose(floatOfShape(gather(shape, axes)), mlir::invertPermutationVector(axes));
    }
    default:
      return floatOfShape(shape);
    }
  }

  Value denseConstant(ArrayRef<int64_t> shape) {
    Tensor tensor = randomFloats(shape);
    return vt::ConstantOp::create(b, tensor.type, tensor.toAttribute());
  }

  Value intOperand(ArrayRef<int64_t> shape) {
    switch (dice.below(4)) {
    case 0:
      return b.intConstant(dice.pick(kNotableInts), shape);
    case 1:
      return shape.empty() ? intArgument(shape) : b.iota(shape, dice.below(std::ssize(shape)));
    case 2:
      return b.broadcastTo(intArgument({}), shape);
    default:
      return intArgument(shape);
    }
  }

  Value maskOf(Value x) {
    Elementwise comparison = dice.pick({Eq, Ne, Lt, Lt, Le, Le});
    Value other = dice.oneIn(8) ? x : floatOperand(shapeOf(x));
    Value mask = dice.oneIn(2) ? b.apply(comparison, {x, other}) : b.apply(comparison, {other, x});
    if (!dice.oneIn(3))
      return mask;
    Elementwise logic = dice.pick({And, Or, Xor});
    return b.apply(logic, {mask, dice.oneIn(3) ? b.boolConstant(dice.oneIn(2), shapeOf(x))
                                               : maskOf(floatOfShape(shapeOf(x)))});
  }

  // ---- Ops ----

  Value draw() {
    using Draw = Value (Generator::*)();
    using G = Generator;
    constexpr Draw kDraws[] = {&G::unary,     &G::unary,     &G::binary,   &G::binary,  &G::binary,
                               &G::choice,    &G::integers,  &G::view,     &G::view,    &G::reshape,
                               &G::reduction, &G::reduction, &G::contract, &G::contract};
    return (this->*dice.pick(kDraws))();
  }

  /// Mostly within the domain, so that NaN does not drown the differences that tests look for.
  Value mostlyPositive(Value x) {
    return withEdgeValues && dice.oneIn(3)
               ? x
               : b.apply(Add, {b.apply(Abs, x), b.floatConstant(0.25F)});
  }

  Value unary() {
    Value x = recentFloat();
    Elementwise kind = dice.pick(
        {Sqrt, Neg, Neg, Abs, Floor, StopGradient, Exp, Expm1, Log, Log1p, Tanh, Erf, Sin, Cos});
    return b.apply(kind, kind == Sqrt || kind == Log || kind == Log1p ? mostlyPositive(x) : x);
  }

  Value binary() {
    Value x = recentFloat();
    Value y = floatOperand(shapeOf(x));
    if (dice.oneIn(3))
      std::swap(x, y);
    Elementwise kind = dice.pick({Add, Add, Sub, Mul, Mul, Div, Max, Min, GatedMul, Pow, Fma});
    if (kind == Fma)
      return b.apply(Fma, {x, y, floatOperand(shapeOf(x))});
    return b.apply(kind, {kind == Pow ? mostlyPositive(x) : x,
                          kind == Div && !reference::matchSplat(y) ? mostlyPositive(y) : y});
  }

  Value choice() {
    Value x = recentFloat();
    Value mask = maskOf(x);
    if (dice.oneIn(5))
      return b.apply(Add, {x, b.convert(dice.oneIn(2) ? b.any(mask) : mask, b.getF32Type())});
    return b.apply(Select, {mask, x, floatOperand(shapeOf(x))});
  }

  Value integers() {
    Value x = recentFloat();
    Value bits;
    if (dice.oneIn(3))
      bits = b.bitcast(b.apply(Select, {b.apply(Eq, {x, x}), x, b.floatConstant(0)}));
    else
      bits = b.convert(dice.oneIn(4) ? maskOf(x) : x, b.getI32Type());
    for (int64_t count = dice.between(1, 3); count > 0; --count)
      bits = integerOp(bits);
    if (dice.oneIn(4))
      extraResults.push_back(bits);
    // Without the exponent's top bit, the float is below 2.
    Value back = dice.oneIn(2) ? b.bitcast(b.apply(And, {bits, b.intConstant(~(1 << 30))}))
                               : b.apply(Tanh, b.convert(bits, b.getF32Type()));
    return b.apply(Add, {x, back});
  }

  Value integerOp(Value x) {
    Elementwise kind = dice.pick(
        {Add, Sub, Mul, And, Or, Xor, Shl, Shr, Sar, Max, Min, Select, Threefry0, Threefry1});
    Value y = intOperand(shapeOf(x));
    if (kind == Select)
      return b.apply(Select, {b.apply(dice.pick({Eq, Ne, Lt, Le}), {x, y}), y, x});
    if (kind == Threefry0 || kind == Threefry1)
      return b.apply(kind, {intOperand(shapeOf(x)), intOperand(shapeOf(x)), y, x});
    return b.apply(kind, {x, y});
  }

  Value view() {
    Value x = recentFloat();
    if (rankOf(x) == kHighestRank || (rankOf(x) > 1 && !dice.oneIn(3)))
      return b.transpose(x, permutation(rankOf(x)));
    Shape shape(shapeOf(x));
    for (int64_t &size : shape)
      size = size == 1 && dice.oneIn(2) ? sizeUpTo(kMostElements / countOf(shape)) : size;
    int64_t added = dice.between(0, rankOf(x));
    shape.insert(shape.begin() + added, sizeUpTo(kMostElements / countOf(shape)));
    Shape axes = llvm::to_vector(llvm::seq(rankOf(x) + 1));
    axes.erase(axes.begin() + added);
    return b.broadcast(x, shape, axes);
  }

  /// Deals the prime factors out again: in their order, which merges and splits axes, or not.
  Value reshape() {
    Value x = recentFloat();
    Shape factors;
    for (int64_t size : shapeOf(x))
      for (int64_t factor = 2; size > 1; ++factor)
        for (; size % factor == 0; size /= factor)
          factors.push_back(factor);
    if (dice.oneIn(3))
      dice.shuffle(factors);
    Shape shape(dice.between(factors.empty() ? 0 : 1, kHighestRank), 1);
    Shape places;
    while (places.size() < factors.size())
      places.push_back(dice.below(std::ssize(shape)));
    llvm::sort(places);
    for (auto [place, factor] : llvm::zip_equal(places, factors))
      shape[place] *= factor;
    return b.reshape(x, shape);
  }

  Value reduction() {
    using enum vt::Reduction;
    Value x = recentFloat(dice.between(1, 2));
    vt::Reduction kind = dice.pick({SumChains, SumChains, SumLanes, SumLanes, Max});
    Shape axes = someAxes(rankOf(x), kind == SumLanes ? 1 : dice.between(1, rankOf(x)));
    if (kind == SumLanes && !dice.oneIn(4))
      axes = {rankOf(x) - 1};
    Shape kept = llvm::to_vector(llvm::seq(rankOf(x)));
    llvm::erase_if(kept, [&](int64_t axis) { return llvm::is_contained(axes, axis); });
    Value live = kind == SumChains ? liveBound(shapeOf(x)[axes.front()]) : Value();
    Value reduced =
        vt::ReduceOp::create(b, vt::typeOf(x).clone(gather(shapeOf(x), kept)), kind, x, axes, live);
    if (dice.oneIn(2))
      return reduced;
    // The shape of a softmax or a norm.
    floats.push_back(reduced);
    return b.apply(
        Elementwise::Sub,
        {x, b.broadcast(scaledDown(reduced, countOf(gather(shapeOf(x), axes))), shapeOf(x), kept)});
  }

  Value scaledDown(Value sum, int64_t terms) {
    return b.apply(Mul, {sum, b.floatConstant(1.0F / std::sqrt(static_cast<float>(terms)))});
  }

  /// Each axis of a recent value is summed, shared with the other operand, or its own.
  Value contract() {
    Value x = recentFloat(dice.between(1, 2));
    Shape loopSizes(shapeOf(x));
    Shape summed = someAxes(rankOf(x), dice.oneIn(3) ? dice.between(0, rankOf(x)) : 1);
    Shape kept;
    Shape otherLoops = summed;
    for (int64_t loop : llvm::seq(rankOf(x))) {
      if (llvm::is_contained(summed, loop))
        continue;
      kept.push_back(loop);
      if (dice.oneIn(4))
        otherLoops.push_back(loop);
    }
    for (int64_t added = dice.pick({0, 1, 1, 1, 1, 2});
         added > 0 && std::max(std::ssize(kept), std::ssize(otherLoops)) < kHighestRank; --added) {
      loopSizes.push_back(sizeUpTo(std::min(
          {kMostProducts / countOf(loopSizes), kMostElements / countOf(gather(loopSizes, kept)),
           kMostElements / countOf(gather(loopSizes, otherLoops))})));
      kept.push_back(std::ssize(loopSizes) - 1);
      otherLoops.push_back(kept.back());
    }
    for (Shape *loops : {&kept, &summed, &otherLoops})
      if (dice.oneIn(2))
        dice.shuffle(*loops);

    Shape order = kept;
    order.append(summed);
    Shape numbers = mlir::invertPermutationVector(order);
    std::pair lhs(x, Shape(ArrayRef(numbers).take_front(rankOf(x))));
    std::pair rhs(floatOperand(gather(loopSizes, otherLoops)), gather(numbers, otherLoops));
    if (dice.oneIn(3))
      std::swap(lhs, rhs);
    Value live = summed.empty() ? Value() : liveBound(loopSizes[summed.front()]);
    Value sum = vt::ContractOp::create(b, vt::typeOf(x).clone(gather(loopSizes, kept)), lhs.first,
                                       lhs.second, rhs.first, rhs.second, live);
    return dice.oneIn(2) ? sum : scaledDown(sum, countOf(gather(loopSizes, summed)));
  }

  // ---- Results ----

  /// The gradients of the last value, or of the sum of all `outputs`, for each f32 argument.
  llvm::DenseMap<Value, Value> differentiate(ArrayRef<Value> outputs) {
    Value output = outputs.back();
    if (dice.oneIn(2)) {
      output = b.floatConstant(0);
      for (Value x : outputs)
        output = b.apply(Add, {output, b.sum(b.apply(Mul, {x, floatOperand(shapeOf(x))}),
                                             llvm::to_vector(llvm::seq(rankOf(x))))});
    }
    Value seed = floatOperand(shapeOf(output));
    llvm::SmallVector<Value> inputs;
    for (Value x : graph.function.getArguments())
      if (vt::elementOf(x).isF32())
        inputs.push_back(x);
    auto grad = vt::GradOp::create(b, mlir::ValueRange(inputs).getTypes(), output, seed, inputs);
    llvm::DenseMap<Value, Value> gradients;
    for (auto [input, gradient] : llvm::zip_equal(inputs, grad.getGradients())) {
      gradients[input] = gradient;
      if (!llvm::is_contained(states, input))
        extraResults.push_back(gradient);
    }
    return gradients;
  }

  /// Sometimes another tensor as it is, which an update in place must not overwrite too early.
  Value updated(Value state, Value gradient) {
    if (!gradient && dice.oneIn(4))
      return floatOfShape(shapeOf(state));
    Value step = gradient ? gradient : floatOperand(shapeOf(state));
    return b.apply(Sub, {state, b.apply(Mul, {step, b.floatConstant(0.1F)})});
  }

  void finish() {
    llvm::SmallVector<Value> results;
    for (Value x : floats)
      if ((x.use_empty() || x == floats.back() || dice.oneIn(10)) &&
          !llvm::is_contained(results, x))
        results.push_back(x);
    llvm::DenseMap<Value, Value> gradients;
    if (options.gradient)
      gradients = differentiate(results);
    results.append(extraResults);
    size_t predictions = results.size();
    // An update may bring new state.
    for (size_t index = 0; index < states.size(); ++index)
      results.push_back(updated(states[index], gradients.lookup(states[index])));
    mlir::func::ReturnOp::create(b, results);
    graph.function.setType(b.getFunctionType(graph.function.front().getArgumentTypes(),
                                             mlir::ValueRange(results).getTypes()));
    declareInterface(predictions);
  }

  void declareInterface(size_t predictions) {
    mlir::func::FuncOp function = graph.function;
    auto numbered = [&](const char *stem, size_t number) {
      return b.getStringAttr(stem + llvm::Twine(number));
    };
    for (mlir::BlockArgument x : function.getArguments()) {
      if (llvm::is_contained(states, x))
        continue;
      function.setArgAttr(x.getArgNumber(), vt::kRoleAttr, b.getStringAttr("input"));
      function.setArgAttr(x.getArgNumber(), vt::kNameAttr, numbered("x", x.getArgNumber()));
    }
    for (size_t index = 0; index < predictions; ++index) {
      function.setResultAttr(index, vt::kRoleAttr, b.getStringAttr("prediction"));
      function.setResultAttr(index, vt::kNameAttr, numbered("y", index));
    }
    b.setInsertionPoint(function);
    for (auto [index, state] : llvm::enumerate(states)) {
      mlir::StringAttr name = numbered("w", index);
      vt::StateOp::create(b, vt::StateKind::Weight, name.getValue(), vt::typeOf(state));
      function.setArgAttr(llvm::cast<mlir::BlockArgument>(state).getArgNumber(), vt::kStateAttr,
                          name);
      function.setResultAttr(predictions + index, vt::kStateAttr, name);
    }
  }

  const RandomGraphOptions &options;
  Dice dice;
  vt::GraphBuilder b;
  bool withEdgeValues;
  /// A graph keeps to a few sizes, so that its values often fit each other.
  Shape sizes;
  RandomGraph graph;
  llvm::SmallVector<Value> floats;
  llvm::SmallVector<Value> states;
  llvm::SmallVector<Value> extraResults;
};

} // namespace

RandomGraph makeRandomGraph(mlir::MLIRContext &context, uint64_t seed,
                            const RandomGraphOptions &options) {
  context.loadDialect<vt::VtDialect>();
  return Generator(context, seed, options).run();
}

} // namespace voltaic::testing
