// The shapes and operands that random graphs are made of.
#pragma once

#include "test/compiler/support/Dice.h"
#include "test/compiler/support/RandomGraph.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <limits>

namespace voltaic::testing::generation {

using llvm::ArrayRef;
using mlir::Value;
using reference::Tensor;
using vt::Elementwise;
using vt::rankOf;
using vt::Shape;
using vt::shapeOf;
using enum Elementwise;

/// Both limits keep the interpreter quick.
constexpr int64_t kMaxElements = 12'000;
constexpr int64_t kMaxProducts = 1'500'000;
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

inline int64_t countOf(ArrayRef<int64_t> shape) { return llvm::product_of(shape); }

inline Shape gather(ArrayRef<int64_t> table, ArrayRef<int64_t> indices) {
  Shape picked;
  for (int64_t index : indices)
    picked.push_back(table[index]);
  return picked;
}

class RandomOperands {
public:
  RandomOperands(mlir::MLIRContext &context, uint64_t seed, const RandomGraphOptions &options)
      : options(options), dice(seed), b(mlir::UnknownLoc::get(&context), &context),
        withEdgeValues(dice.oneIn(4)),
        sizes{dice.pick(kSmallSizes), dice.pick(kSmallSizes), dice.pick(kTileSizes),
              dice.pick(kTileSizes),  dice.pick(kTileSizes),  dice.pick(kLongSizes)} {}

protected:
  // ---- Shapes ----

  int64_t sizeUpTo(int64_t limit) {
    int64_t size = dice.pick(sizes);
    return size <= limit ? size : std::max<int64_t>(std::min(dice.pick(kSmallSizes), limit), 1);
  }

  Shape randomShape(int64_t rank) {
    Shape shape;
    while (std::ssize(shape) < rank)
      shape.push_back(sizeUpTo(kMaxElements / countOf(shape)));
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

  const RandomGraphOptions &options;
  Dice dice;
  vt::GraphBuilder b;
  bool withEdgeValues;
  /// A graph keeps to a few sizes, so that its values often fit each other.
  Shape sizes;
  RandomGraph graph;
  llvm::SmallVector<Value> floats;
  llvm::SmallVector<Value> states;
};

} // namespace voltaic::testing::generation
