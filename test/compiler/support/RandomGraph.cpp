#include "test/compiler/support/RandomGraph.h"

#include "compiler/ir/Entries.h"
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/Indices.h"
#include "test/compiler/support/RandomOperands.h"

namespace voltaic::testing {
namespace {

using namespace generation;

/// Every roll is a statement of its own or stands in braces, because the order in which a call's
/// arguments are evaluated differs between compilers.
class Generator : public RandomOperands {
public:
  using RandomOperands::RandomOperands;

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
    if (options.int8)
      graph.function.walk([&](vt::ContractOp product) {
        if (std::ssize(product.getLoopSizes()) > rankOf(product) && !dice.oneIn(5))
          product.setInt8(dice.pick({vt::Factor::Lhs, vt::Factor::Rhs}));
      });
    return std::move(graph);
  }

private:
  // ---- Ops ----

  Value draw() {
    using Draw = Value (Generator::*)();
    using G = Generator;
    constexpr Draw kDraws[] = {&G::unary,     &G::unary,     &G::binary,   &G::binary,  &G::binary,
                               &G::choice,    &G::integers,  &G::view,     &G::view,    &G::reshape,
                               &G::reduction, &G::reduction, &G::contract, &G::contract};
    constexpr Draw kIndexing[] = {&G::window,      &G::window,      &G::spread,
                                  &G::convolution, &G::convolution, &G::lookup,
                                  &G::scatter,     &G::scan,        &G::independentTurns};
    if (options.indexing && dice.oneIn(2))
      return (this->*dice.pick(kIndexing))();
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
      size = size == 1 && dice.oneIn(2) ? sizeUpTo(kMaxElements / countOf(shape)) : size;
    int64_t added = dice.between(0, rankOf(x));
    shape.insert(shape.begin() + added, sizeUpTo(kMaxElements / countOf(shape)));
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
          {kMaxProducts / countOf(loopSizes), kMaxElements / countOf(gather(loopSizes, kept)),
           kMaxElements / countOf(gather(loopSizes, otherLoops))})));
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

  // ---- Indexing and loops ----

  /// Slices, pads, flips, takes patches along, or drops each axis of `from`.
  std::pair<Shape, vt::Indices> randomWindow(ArrayRef<int64_t> from, bool mayOverlap) {
    Shape shape;
    vt::Indices indices;
    auto addAxis = [&](int64_t size) {
      shape.push_back(std::max<int64_t>(std::min(size, 2 * kMaxElements / countOf(shape)), 1));
      return b.getAffineDimExpr(shape.size() - 1);
    };
    for (int64_t size : from) {
      int64_t step = dice.pick({1, 1, 1, 2, 3, -1});
      int64_t start = dice.pick({int64_t{0}, int64_t{-1}, int64_t{-16}, int64_t{16}, size / 2});
      int64_t kind = dice.below(8);
      if (kind < 3)
        indices.push_back(addAxis(size));
      else if (kind == 3)
        indices.push_back(b.getAffineConstantExpr(dice.below(size)));
      else if (step < 0)
        indices.push_back(size - 1 - addAxis(size));
      else
        indices.push_back(addAxis(size / step + dice.pick({0, 0, 1, -1, 16, -16})) * step +
                          (start < size ? start : 0));
      if (kind == 7 && std::ssize(shape) < kHighestRank)
        indices.back() = indices.back() + addAxis(mayOverlap ? dice.between(2, 3) : step);
    }
    return {shape, indices};
  }

  Value window() {
    Value x = recentFloat(1);
    auto [shape, indices] = randomWindow(shapeOf(x), /*mayOverlap=*/true);
    return countOf(shape) > kMaxElements ? x : b.window(x, shape, indices);
  }

  Value spread() {
    Value like = recentFloat(1);
    auto [shape, indices] = randomWindow(shapeOf(like), /*mayOverlap=*/false);
    return b.apply(Add, {like, b.spread(floatOperand(shape), shapeOf(like), indices)});
  }

  /// Of [rows, channels, places...], with one or two axes of places.
  Value convolution() {
    Value x = recentFloat();
    if (rankOf(x) < 3 || rankOf(x) > 4 || dice.oneIn(2)) {
      Shape image{dice.pick({1, 2, 3, 17}), dice.pick({1, 3, 16, 33}), dice.between(1, 9)};
      if (dice.oneIn(2) && countOf(image) < 1000)
        image.push_back(dice.pick({2, 7, 16}));
      x = floatArgument(image);
    }
    int64_t rank = rankOf(x);
    Shape patches(shapeOf(x));
    vt::Indices indices(b.getMultiDimIdentityMap(rank).getResults());
    Shape patchLoops{0, 2 * rank - 2};
    Shape filterLoops{1, 2 * rank - 2};
    Shape filter{0, patches[1]};
    for (int64_t axis : llvm::seq<int64_t>(2, rank)) {
      int64_t stride = dice.pick({1, 1, 2});
      int64_t padding = dice.between(0, 2);
      patches[axis] = std::max<int64_t>(patches[axis] / stride + dice.between(-1, 1), 1);
      indices[axis] = indices[axis] * stride - padding +
                      b.getAffineDimExpr(patches.size()) * dice.pick({1, 1, 2, -1});
      patches.push_back(filter.emplace_back(dice.pick({1, 2, 3, 3})));
      patchLoops.push_back(axis);
      filterLoops.push_back(axis + rank - 2);
    }
    llvm::append_range(patchLoops, llvm::drop_begin(filterLoops, 2));
    filter[0] = sizeUpTo(std::max<int64_t>(
        1, std::min(kMaxProducts / countOf(patches),
                    kMaxElements * patches[1] / countOf(ArrayRef(patches).take_front(rank)))));
    Value window = b.window(x, patches, indices);
    return scaledDown(b.contract(window, patchLoops, floatOfShape(filter), filterLoops, rank),
                      countOf(filter) / filter[0]);
  }

  /// Many repeat, and a few are out of range.
  Value ids(ArrayRef<int64_t> shape, int64_t entries) {
    Tensor tensor = Tensor::zeros(mlir::RankedTensorType::get(shape, b.getI32Type()));
    for (double &id : tensor.values)
      id = static_cast<double>(dice.oneIn(20) ? dice.pick(kNotableInts) : dice.below(entries));
    return argument(std::move(tensor));
  }

  Value lookup() {
    Value table = recentFloat(1);
    int64_t shared = dice.oneIn(2) ? 0 : dice.below(rankOf(table));
    int64_t entries = shapeOf(table)[shared];
    Shape shape(shapeOf(table).take_front(shared));
    int64_t room = kMaxElements * entries / countOf(shapeOf(table));
    for (int64_t count = dice.between(0, rankOf(table) < kHighestRank ? 2 : 1); count > 0; --count)
      room /= shape.emplace_back(sizeUpTo(std::max<int64_t>(room, 1)));
    return b.gather(table, ids(shape, entries), shared);
  }

  Value scatter() {
    Value updates = recentFloat(1);
    int64_t idRank = dice.between(1, rankOf(updates));
    int64_t shared = dice.oneIn(2) ? 0 : dice.below(idRank);
    ArrayRef<int64_t> shape = shapeOf(updates).take_front(idRank);
    int64_t entries = sizeUpTo(std::clamp<int64_t>(
        kMaxElements * countOf(shape.drop_front(shared)) / countOf(shapeOf(updates)), 1, 65));
    Value named = ids(shape, entries);
    return b.scatterAdd(updates, named, entries, shared, liveBound(shape[shared]));
  }

  /// The body's ops are smooth, so that finite differences hold across it.
  Value scan() {
    vt::OpenScan open;
    open.length = dice.between(1, 4);
    open.reverse = dice.oneIn(3);
    Value first = recentFloat();
    if (countOf(shapeOf(first)) * open.length > kMaxElements || rankOf(first) >= kHighestRank)
      first = floatArgument({dice.pick({3, 17, 32}), dice.pick({1, 5, 33})});
    Shape stacked(shapeOf(first));
    stacked.insert(stacked.begin(), open.length);
    open.initial = {first, floatOperand(shapeOf(first))};
    open.sequences = {floatOperand(stacked)};

    llvm::SmallVector<Value> outside = floats;
    for (auto *placeholders : {&open.carried, &open.items, &open.carried})
      floats.push_back(placeholders->emplace_back(vt::placeholder(b, first.getType())));
    floats.push_back(b.apply(Fma, {open.carried[0], open.items[0], open.carried[1]}));
    if (rankOf(first) == 2 && shapeOf(first)[1] < 100) {
      Value weight = floatArgument({shapeOf(first)[1], shapeOf(first)[1]});
      floats.push_back(b.contract(floats.end()[-2], {0, 2}, weight, {1, 2}, 2));
    }
    Value next = b.apply(Tanh, floats.back());
    floats.push_back(next);
    using G = Generator;
    for (int64_t count = dice.between(0, 2); count > 0; --count)
      floats.push_back((this->*dice.pick({&G::contract, &G::window, &G::lookup, &G::scan}))());
    open.next = {next, dice.oneIn(3) ? open.carried[0] : floatOfShape(shapeOf(first))};
    open.outputs = {countOf(shapeOf(floats.back())) * open.length > kMaxElements ||
                            rankOf(floats.back()) >= kHighestRank
                        ? next
                        : floats.back()};
    floats = outside;

    vt::ScanOp loop = vt::closeScan(b, open);
    floats.push_back(loop.getResult(dice.below(2)));
    return loop.getResult(2);
  }

  /// Of enough turns, at times, for threads to share them out.
  Value independentTurns() {
    vt::OpenScan open;
    open.length = dice.pick({2, 16, 19});
    Shape item{dice.pick({1, 7, 17}), dice.pick({3, 16, 20})};
    Value weight = floatOfShape(item);
    open.sequences = {floatOperand({open.length, item[0], item[1]})};
    Value x = open.items.emplace_back(vt::placeholder(b, weight.getType()));
    Value scores = b.apply(Tanh, b.contract(x, {0, 2}, weight, {1, 2}, 2));
    open.outputs = {b.apply(Mul, {b.contract(scores, {0, 2}, x, {2, 1}, 2), weight}),
                    b.sum(scores, {1})};
    vt::ScanOp loop = vt::closeScan(b, open);
    floats.push_back(loop.getResult(1));
    return loop.getResult(0);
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
    // What a scan was made from cannot run.
    if (options.indexing)
      vt::eraseDeadOps(graph.function.front());
  }

  void declareInterface(size_t predictions) {
    mlir::func::FuncOp function = graph.function;
    auto numbered = [&](const char *stem, size_t number) {
      return b.getStringAttr(stem + llvm::Twine(number));
    };
    for (mlir::BlockArgument x : function.getArguments()) {
      if (llvm::is_contained(states, x))
        continue;
      function.setArgAttrs(x.getArgNumber(), vt::portAttributes(b.getContext(), schema::Role::Input,
                                                                numbered("x", x.getArgNumber())));
    }
    for (size_t index = 0; index < predictions; ++index)
      function.setResultAttrs(index, vt::portAttributes(b.getContext(), schema::Role::Prediction,
                                                        numbered("y", index)));
    b.setInsertionPoint(function);
    for (auto [index, state] : llvm::enumerate(states)) {
      mlir::StringAttr name = numbered("w", index);
      vt::StateOp::create(b, vt::StateKind::Weight, name.getValue(), vt::typeOf(state));
      function.setArgAttr(llvm::cast<mlir::BlockArgument>(state).getArgNumber(), vt::kStateAttr,
                          name);
      function.setResultAttr(predictions + index, vt::kStateAttr, name);
    }
  }

  llvm::SmallVector<Value> extraResults;
};

} // namespace

RandomGraph makeRandomGraph(mlir::MLIRContext &context, uint64_t seed,
                            const RandomGraphOptions &options) {
  context.loadDialect<vt::VtDialect>();
  return Generator(context, seed, options).run();
}

} // namespace voltaic::testing
