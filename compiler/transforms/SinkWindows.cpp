// Builds a window by reading the tensors from which its input is computed, so that the input never
// exists in memory. The patches of pooling are the main case: they are larger than the image.
#include "compiler/ir/Indices.h"
#include "compiler/math/Scalar.h"
#include "compiler/transforms/Rewrites.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

/// Bounds the recursion, since a graph may be far deeper than the stack.
constexpr int kMaxSinkingDepth = 64;

/// Whether `x` follows from the position of its elements alone, in a few steps.
bool isPositional(Value x, int depth = 3) {
  if (reference::matchSplat(x) || x.getDefiningOp<IotaOp>())
    return true;
  auto each = x.getDefiningOp<ElementwiseOp>();
  return each && depth > 0 && llvm::all_of(each->getOperands(), [&](Value operand) {
           return isPositional(operand, depth - 1);
         });
}

/// Where a view reads its input. Of the reshapes, only those of axes of size 1 count as views.
std::optional<Indices> indicesOfViewed(Operation *op) {
  if (isa_and_present<WindowOp, TransposeOp, BroadcastOp>(op))
    return cast<IndexedOp>(op).getIterationSpace().operands.front().indices;
  auto reshape = dyn_cast_if_present<ReshapeOp>(op);
  auto longAxes = [](Value x) {
    return llvm::filter_to_vector(shapeOf(x), [](int64_t size) { return size != 1; });
  };
  if (!reshape || longAxes(reshape) != longAxes(reshape.getInput()))
    return std::nullopt;
  return indicesBeforeReshape(shapeOf(reshape.getInput()), shapeOf(reshape), op->getContext());
}

class WindowSinker {
public:
  /// An index, and the size of the axis that it may leave.
  using Bound = std::pair<AffineExpr, int64_t>;
  struct Elements {
    Value value;
    /// `value` is zero wherever one of these is broken.
    SmallVector<Bound, 2> bounds = {};
  };

  WindowSinker(GraphBuilder &builder, ArrayRef<int64_t> shape, int64_t maxProducts)
      : b(builder), shape(shape), maxProducts(maxProducts) {}

  /// The elements of `x` at `at`, or zero outside it. Up to `depth` ops are computed again.
  Elements read(Value x, ArrayRef<AffineExpr> at, int depth) {
    Elements found = fetch(x, at, depth);
    for (const Bound &bound : boundsOf(x, at)) {
      if (llvm::is_contained(found.bounds, bound))
        continue;
      Value inside = lookUp<bool>(bound.first, b.getI1Type(), [&](int64_t index) {
        return index >= 0 && index < bound.second;
      });
      Value zero = reference::createSplat(b, {0.0, dtypeOf(x)}, shape);
      found.value = elementOf(x).isInteger(1)
                        ? b.apply(Elementwise::And, {inside, found.value})
                        : b.apply(Elementwise::Select, {inside, found.value, zero});
      found.bounds.push_back(bound);
    }
    return found;
  }

private:
  SmallVector<Bound, 2> boundsOf(Value x, ArrayRef<AffineExpr> at) const {
    SmallVector<Bound, 2> bounds;
    for (auto [index, size] : llvm::zip_equal(at, shapeOf(x)))
      if (!staysInside(index, shape, size))
        bounds.emplace_back(index, size);
    return bounds;
  }

  /// A function of an index, as a view of a table. A view takes neither memory nor a kernel.
  template <typename T>
  Value lookUp(AffineExpr index, Type element, function_ref<T(int64_t)> function) {
    auto [lowest, highest] = rangeOf(index, shape);
    auto values = llvm::map_to_vector(llvm::seq(lowest, highest + 1), function);
    if (llvm::all_equal(values))
      return reference::createSplat(b, values.front(), shape);
    auto type = RankedTensorType::get(std::ssize(values), element);
    Value table = b.make<ConstantOp>(type, DenseElementsAttr::get(type, ArrayRef(values)));
    return b.window(table, shape, index - lowest);
  }

  /// As `read`, but an element outside `x` may have any value.
  Elements fetch(Value x, ArrayRef<AffineExpr> at, int depth) {
    if (std::optional<reference::Scalar> splat = reference::matchSplat(x))
      return {reference::createSplat(b, *splat, shape)};
    if (auto iota = x.getDefiningOp<IotaOp>())
      return {valuesOf(at[iota.getAxis()])};

    Operation *op = x.getDefiningOp();
    bool isPrivate = depth > 0 && (x.use_empty() || x.hasOneUse());
    if (std::optional<Indices> viewed = indicesOfViewed(op)) {
      Indices inner = compose(*viewed, at, shape);
      if (isa<WindowOp>(op))
        return read(op->getOperand(0), inner, 0);
      // What a broadcast repeats is cheaper to compute once.
      return fetch(op->getOperand(0), inner, isPrivate && !isa<BroadcastOp>(op) ? depth - 1 : 0);
    }
    if (auto each = dyn_cast_if_present<ElementwiseOp>(op); each && (isPrivate || isPositional(x)))
      return compute(each, at, depth - 1);
    if (auto contract = dyn_cast_if_present<ContractOp>(op); contract && isPrivate)
      if (Value sum = unroll(contract, at))
        return {sum};
    return {b.window(x, shape, at), boundsOf(x, at)};
  }

  Value valuesOf(AffineExpr index) {
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      return b.iota(shape, loop.getPosition());
    return lookUp<int32_t>(index, b.getI32Type(),
                           [](int64_t value) { return static_cast<int32_t>(value); });
  }

  Elements compute(ElementwiseOp op, ArrayRef<AffineExpr> at, int depth) {
    SmallVector<Elements, 3> operands;
    for (Value operand : op->getOperands())
      operands.push_back(fetch(operand, at, depth));
    Elements result{withOperands(
        b, op, llvm::map_to_vector(operands, [](const Elements &one) { return one.value; }))};
    if (op.getKind() == Elementwise::Select &&
        reference::matchSplat(op->getOperand(2)) == reference::Scalar(0.0F))
      result.bounds = operands[1].bounds;
    return result;
  }

  /// Writes out a short contraction as its one chain, or returns null.
  Value unroll(ContractOp op, ArrayRef<AffineExpr> at) {
    Shape summed(llvm::drop_begin(op.getLoopSizes(), at.size()));
    int64_t terms = llvm::product_of(summed);
    if (terms > maxProducts || op.getLive() || !op.getPart().empty() || op.getInt8())
      return {};
    Value zero = b.floatConstant(0, shape);
    Value chain = zero;
    for (int64_t term : llvm::seq(terms)) {
      Indices point(at);
      for (int64_t index : delinearize(term, computeStrides(summed)))
        point.push_back(b.getAffineConstantExpr(index));
      auto factor = [&](Value operand, ArrayRef<int64_t> loops) {
        auto indices = llvm::map_to_vector(loops, [&](int64_t loop) { return point[loop]; });
        return fetch(operand, indices, 0).value;
      };
      chain = b.apply(Elementwise::Fma, {factor(op.getLhs(), op.getLhsLoops()),
                                         factor(op.getRhs(), op.getRhsLoops()), chain});
    }
    return b.apply(Elementwise::Add, {chain, zero});
  }

  GraphBuilder &b;
  ArrayRef<int64_t> shape;
  int64_t maxProducts;
};

} // namespace

Value sinkWindow(GraphBuilder &builder, Value x, ArrayRef<int64_t> shape,
                 ArrayRef<AffineExpr> indices, int64_t maxProducts) {
  return WindowSinker(builder, shape, maxProducts).read(x, indices, kMaxSinkingDepth).value;
}

} // namespace voltaic::vt
