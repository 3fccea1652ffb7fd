// Holds the index maps of each op against the reference interpreter, which does not use them.
#include "test/compiler/support/Graph.h"

#include <gmock/gmock.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <set>

namespace voltaic::testing {
namespace {

using reference::Tensor;
using vt::Shape;

Shape pointAt(int64_t offset, llvm::ArrayRef<int64_t> shape) {
  return shape.empty() ? Shape() : mlir::delinearize(offset, mlir::computeStrides(shape));
}

/// Whether `point` of the loops may touch the element at that row-major offset.
bool touches(const vt::IndexMap &map, llvm::ArrayRef<int64_t> point, int64_t offset) {
  return llvm::all_of_zip(map.indices, pointAt(offset, map.shape), [&](auto index, int64_t at) {
    return llvm::isa<mlir::AffineSymbolExpr>(index) || vt::evaluateIndex(index, point) == at;
  });
}

/// The offsets of the result's elements that the maps connect with one element of an operand.
std::set<int64_t> reachOf(const vt::IterationSpace &space, size_t operand, int64_t offset) {
  std::set<int64_t> reached;
  for (int64_t number : llvm::seq(llvm::product_of(space.sizes))) {
    const Shape point = pointAt(number, space.sizes);
    if (!touches(space.operands[operand], point, offset))
      continue;
    int64_t written = 0;
    for (auto [index, size] : llvm::zip_equal(space.result.indices, space.result.shape)) {
      const int64_t at = vt::evaluateIndex(index, point);
      written = written < 0 || at < 0 || at >= size ? -1 : written * size + at;
    }
    if (written >= 0)
      reached.insert(written);
  }
  return reached;
}

/// Small numbers, which are often valid as ids and as counts of live rows.
Tensor randomTensor(mlir::Type type, Dice &dice) {
  Tensor tensor = Tensor::zeros(type);
  const vt::DType element = tensor.element();
  for (double &value : tensor.values)
    value = element == vt::DType::F32
                ? dice.uniform(0.5, 2)
                : static_cast<double>(dice.below(element == vt::DType::Bool ? 2 : 4));
  return tensor;
}

Tensor resultOf(mlir::Operation *op, llvm::ArrayRef<Tensor> operands) {
  return reference::evaluate(op, llvm::to_vector(llvm::make_pointer_range(operands))).value();
}

/// Only planning makes these ops, so no random graph has them.
void addOpsOfPlanning(Graph &g) {
  auto blocks = vt::BlocksAttr::get(g.getContext(), {1}, /*narrow=*/false, -1, 0);
  vt::QuantizeOp::create(g, mlir::RankedTensorType::get({4, 6}, g.getF32Type(), blocks),
                         g.floatConstant(0, {4, 6}));
  mlir::Value list = g.intConstant(0, {2, 6});
  vt::SegmentSumOp::create(g, mlir::RankedTensorType::get({2, 4, 3}, g.getF32Type()),
                           g.floatConstant(0, {2, 5, 3}), list, list, list, /*live=*/mlir::Value(),
                           mlir::ValueRange());
}

using OpCheck = llvm::function_ref<bool(vt::IndexedOp, std::vector<Tensor> operands, Dice &)>;

/// Calls `check` on the small ops of random graphs and of their gradients. Returns the names of
/// those for which it had something to check.
std::set<std::string> checkRandomOps(OpCheck check) {
  constexpr int kTimesForEachOp = 40;
  std::map<std::string, int> checked;
  std::set<std::string> names;
  for (uint64_t seed : llvm::seq(150)) {
    SCOPED_TRACE(seed);
    Graph g(seed, {.draws = 8, .gradient = true, .indexing = true});
    // Expanding the spreads makes windows whose maps are not linear.
    g.transform(seed % 3 == 0 ? "vt-autograd,vt-expand-spreads" : "vt-autograd");
    addOpsOfPlanning(g);
    Dice dice(seed);
    g.function.walk([&](vt::IndexedOp op) {
      const std::string name = op->getName().stripDialect().str();
      auto isLarge = [](mlir::Value x) { return vt::typeOf(x).getNumElements() > 400; };
      if (checked[name] == kTimesForEachOp || llvm::any_of(op->getOperands(), isLarge) ||
          isLarge(op->getResult(0)) || llvm::product_of(op.getIterationSpace().sizes) > 400)
        return;
      SCOPED_TRACE(name);
      std::vector<Tensor> operands;
      for (mlir::Type type : op->getOperandTypes())
        operands.push_back(randomTensor(type, dice));
      if (check(op, std::move(operands), dice)) {
        ++checked[name];
        names.insert(name);
      }
    });
  }
  return names;
}

/// Matches the names of all ops that have operands and maps of their own, and of two elementwise
/// ones.
auto coversEachKindOfOp() {
  std::vector<std::string> names{"add", "select"};
  mlir::MLIRContext context;
  context.loadDialect<vt::VtDialect>();
  for (mlir::RegisteredOperationName op : context.getRegisteredOperations())
    if (op.hasInterface<vt::IndexedOp>() && !op.hasInterface<vt::ElementwiseOp>() &&
        !op.hasTrait<mlir::OpTrait::ZeroOperands>())
      names.push_back(op.stripDialect().str());
  return ::testing::IsSupersetOf(names);
}

TEST(IterationSpace, AnElementChangesOnlyWhatTheMapsAllow) {
  auto check = [](vt::IndexedOp op, std::vector<Tensor> operands, Dice &dice) {
    const Tensor before = resultOf(op, operands);
    bool hasChanged = false;
    for (auto [number, operand] : llvm::enumerate(operands)) {
      const int64_t offset = dice.below(std::ssize(operand.values));
      double &value = operand.values[offset];
      const double original = std::exchange(value, value == 0 ? 1 : 0);
      const Tensor after = resultOf(op, operands);
      value = original;
      std::set<int64_t> changed;
      for (auto [place, a, b] : llvm::enumerate(before.values, after.values))
        if (a != b && !(std::isnan(a) && std::isnan(b)))
          changed.insert(static_cast<int64_t>(place));
      const std::set<int64_t> allowed = reachOf(op.getIterationSpace(), number, offset);
      EXPECT_TRUE(std::ranges::includes(allowed, changed)) << "operand " << number;
      // An op that only moves elements must change all that its maps name.
      if (op->hasTrait<mlir::OpTrait::SameOperandsAndResultElementType>()) {
        EXPECT_EQ(changed, allowed);
      }
      hasChanged |= !changed.empty();
    }
    return hasChanged;
  };
  EXPECT_THAT(checkRandomOps(check), coversEachKindOfOp());
}

/// Moves each of the `count` slices along `axis` to the place of the one before it.
Tensor rotated(Tensor tensor, int64_t axis, int64_t count) {
  const int64_t run = llvm::product_of(tensor.type.getShape().drop_front(axis));
  for (auto start = tensor.values.begin(); start != tensor.values.end(); start += run)
    std::rotate(start, start + run / count, start + run);
  return tensor;
}

TEST(IterationSpace, ReorderingTheSlicesOfOperandsReordersThoseOfTheResult) {
  auto check = [](vt::IndexedOp op, std::vector<Tensor> operands, Dice &dice) {
    llvm::ArrayRef<int64_t> shape = vt::shapeOf(op->getResult(0));
    if (shape.empty())
      return false;
    const int64_t axis = dice.below(std::ssize(shape));
    const int64_t count = shape[axis] % 2 == 0 && dice.oneIn(2) ? 2 : shape[axis];
    const auto axes = op.getIterationSpace().operandAxes(axis, count, vt::Match::BySlice);
    if (!axes || count == 1)
      return false;
    const Tensor expected = rotated(resultOf(op, operands), axis, count);
    for (auto [operand, along] : llvm::zip_equal(operands, *axes))
      if (along != vt::kInvariant)
        operand = rotated(operand, along, count);
    EXPECT_TRUE(sameBits(resultOf(op, operands), expected)) << "axis " << axis;
    return true;
  };
  EXPECT_THAT(checkRandomOps(check), coversEachKindOfOp());
}

TEST(IterationSpace, AnOuterLoopRepeatsTheOp) {
  auto check = [](vt::IndexedOp op, std::vector<Tensor> first, Dice &dice) {
    // The second case has other values in each operand that gains the axis, and the same `live`.
    Graph g;
    std::vector<Tensor> second = first;
    auto sum = llvm::dyn_cast<vt::SumOp>(*op);
    bool isFirstShared = !first.empty() && op.mayLackOuterLoop(0) && dice.oneIn(2);
    for (auto [index, operand, one, other] : llvm::enumerate(op->getOperands(), first, second)) {
      Shape shape(one.type.getShape());
      std::vector<double> values = one.values;
      if (!(index == 0 && isFirstShared) && !(sum && operand == sum.getLive())) {
        other = randomTensor(one.type, dice);
        shape.insert(shape.begin(), 2);
        llvm::append_range(values, other.values);
      }
      g.argument(one.type.getElementType(), shape, values);
    }
    if (llvm::isa<vt::ConstantOp>(op))
      return false;
    std::vector<double> expected = resultOf(op, first).values;
    llvm::append_range(expected, resultOf(op, second).values);
    mlir::Value both = g.vectorize(op, 2, g.function.front().getArguments())->getResult(0);
    EXPECT_TRUE(
        sameBits(Tensor{vt::typeOf(both), g.evaluate(both)}, Tensor{vt::typeOf(both), expected}));
    return true;
  };
  EXPECT_THAT(checkRandomOps(check), coversEachKindOfOp());
}

} // namespace
} // namespace voltaic::testing
