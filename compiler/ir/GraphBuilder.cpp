#include "compiler/ir/GraphBuilder.h"

#include "compiler/ir/Blocks.h"

#include <mlir/Dialect/Traits.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <bit>

namespace voltaic::vt {

using llvm::ArrayRef;
using mlir::RankedTensorType;
using mlir::Value;

namespace {

Value splat(GraphBuilder &builder, mlir::TypedAttr element, ArrayRef<int64_t> shape) {
  auto type = RankedTensorType::get(shape, element.getType());
  return builder.make<ConstantOp>(type,
                                  mlir::DenseElementsAttr::get(type, mlir::Attribute(element)));
}

Value createElementwise(GraphBuilder &builder, Elementwise kind, mlir::ValueRange operands,
                        mlir::Type element) {
  llvm::SmallString<24> name({"vt.", stringifyElementwise(kind)});
  mlir::OperationState state(builder.getLoc(), name);
  state.addOperands(operands);
  state.addTypes(typeOf(operands.front()).clone(element));
  return builder.annotate(builder.OpBuilder::create(state))->getResult(0);
}

Value reduce(GraphBuilder &builder, Reduction kind, Value x, ArrayRef<int64_t> axes,
             Value live = {}) {
  if (axes.empty())
    return x;
  Shape shape(shapeOf(x));
  for (int64_t axis : llvm::reverse(axes))
    shape.erase(shape.begin() + axis);
  return builder.make<ReduceOp>(typeOf(x).clone(shape), kind, x, axes, live);
}

/// Sums along one axis, in blocks if it has more than `maxTerms`.
Value sumAlong(GraphBuilder &builder, Reduction kind, Value x, int64_t axis, int64_t maxTerms) {
  auto whole = [&](Value terms, int64_t along) { return reduce(builder, kind, terms, along); };
  return shapeOf(x)[axis] > maxTerms ? sumInBlocks(builder, x, axis, whole) : whole(x, axis);
}

/// The row-major index of each element, modulo 2^32. It is built from one iota for each axis,
/// because a reshape would prevent fusion.
Value rowMajorIndex(GraphBuilder &builder, ArrayRef<int64_t> shape) {
  if (shape.empty())
    return builder.intConstant(0);
  Value index = builder.iota(shape, 0);
  for (int64_t axis = 1; axis < std::ssize(shape); ++axis) {
    Value size = builder.intConstant(static_cast<int32_t>(shape[axis]), shape);
    Value start = builder.apply(Elementwise::Mul, {index, size});
    index = builder.apply(Elementwise::Add, {start, builder.iota(shape, axis)});
  }
  return index;
}

/// The upper 32 bits of the row-major index, whose lower bits are `lower`. No tensor is so large
/// that an estimate in f32 could miscount how often `lower` has wrapped.
Value upperWordOfIndex(GraphBuilder &b, Value lower) {
  ArrayRef<int64_t> shape = shapeOf(lower);
  Value estimate = b.floatConstant(0);
  for (auto [axis, size] : llvm::enumerate(shape)) {
    Value place = b.convert(b.iota(shape, static_cast<int64_t>(axis)), b.getF32Type());
    estimate =
        b.apply(Elementwise::Fma, {estimate, b.floatConstant(static_cast<float>(size)), place});
  }
  Value miss = b.apply(Elementwise::Sub, {estimate, b.convert(lower, b.getF32Type())});
  Value scale = b.floatConstant(0x1p-32F);
  Value wraps =
      b.convert(b.apply(Elementwise::Fma, {miss, scale, b.floatConstant(0.5F)}), b.getI32Type());
  // A negative `lower` has wrapped once more than an unsigned one would have.
  return b.apply(Elementwise::Add, {wraps, b.apply(Elementwise::Sar, {lower, b.intConstant(31)})});
}

} // namespace

std::optional<Shape> broadcastShapes(ArrayRef<int64_t> a, ArrayRef<int64_t> b) {
  Shape shape;
  if (!mlir::OpTrait::util::getBroadcastedShape(a, b, shape))
    return std::nullopt;
  return shape;
}

GraphBuilder::GraphBuilder(mlir::Operation *origin)
    : ImplicitLocOpBuilder(origin->getLoc(), origin) {
  setOrigin(origin);
}

void GraphBuilder::setOrigin(mlir::Operation *origin) {
  setOrigin(origin->getLoc(), mappedAxesOf(origin));
}

void GraphBuilder::setOrigin(Value origin) {
  mlir::Operation *op = origin.getDefiningOp();
  return op ? setOrigin(op) : setOrigin(origin.getLoc());
}

void GraphBuilder::setOrigin(mlir::Location location, ArrayRef<MappedAxisAttr> axes) {
  setLoc(location);
  mappedAxes = axes.empty() ? nullptr : getArrayAttr(llvm::to_vector_of<mlir::Attribute>(axes));
}

mlir::Operation *GraphBuilder::annotate(mlir::Operation *op) const {
  if (mappedAxes)
    op->setDiscardableAttr(kVmapAttr, mappedAxes);
  return op;
}

mlir::Operation *GraphBuilder::vectorize(mlir::Operation *op, int64_t count,
                                         mlir::ValueRange operands) {
  mlir::Operation *copy = op->clone();
  copy->setLoc(getLoc());
  copy->setDiscardableAttrs(getDictionaryAttr({}));
  copy->setOperands(0, operands.size(), operands);
  for (Value result : copy->getResults())
    result.setType(RankedTensorType::Builder(typeOf(result)).insertDim(count, 0));
  if (auto indexed = llvm::dyn_cast<IndexedOp>(copy))
    indexed.addOuterLoop();
  return annotate(insert(copy));
}

Value GraphBuilder::floatConstant(float value, ArrayRef<int64_t> shape) {
  return splat(*this, getF32FloatAttr(value), shape);
}

Value GraphBuilder::intConstant(int32_t value, ArrayRef<int64_t> shape) {
  return splat(*this, getI32IntegerAttr(value), shape);
}

Value GraphBuilder::boolConstant(bool value, ArrayRef<int64_t> shape) {
  return splat(*this, getIntegerAttr(getI1Type(), llvm::APInt(1, value)), shape);
}

Value GraphBuilder::iota(ArrayRef<int64_t> shape, int64_t axis) {
  return make<IotaOp>(RankedTensorType::get(shape, getI32Type()), axis);
}

Value GraphBuilder::apply(Elementwise kind, mlir::ValueRange operands) {
  Shape shape;
  for (Value operand : operands)
    shape = broadcastShapes(shape, shapeOf(operand)).value();
  auto stretched = llvm::map_to_vector(operands, [&](Value x) { return broadcastTo(x, shape); });
  bool compares = kind >= Elementwise::Eq && kind <= Elementwise::Le;
  return createElementwise(*this, kind, stretched,
                           compares ? getI1Type() : elementOf(stretched.back()));
}

Value GraphBuilder::convert(Value x, mlir::Type element) {
  return elementOf(x) == element ? x : createElementwise(*this, Elementwise::Convert, x, element);
}

Value GraphBuilder::bitcast(Value x) {
  mlir::Type element = elementOf(x).isF32() ? mlir::Type(getI32Type()) : getF32Type();
  return createElementwise(*this, Elementwise::Bitcast, x, element);
}

Value GraphBuilder::broadcastTo(Value x, ArrayRef<int64_t> shape) {
  int64_t rank = std::ssize(shape);
  return broadcast(x, shape, llvm::to_vector(llvm::seq(rank - rankOf(x), rank)));
}

Value GraphBuilder::broadcast(Value x, ArrayRef<int64_t> shape, ArrayRef<int64_t> axes) {
  if (shapeOf(x) == shape)
    return x;
  return make<BroadcastOp>(typeOf(x).clone(shape), x, axes);
}

Value GraphBuilder::moveAxis(Value x, int64_t from, int64_t to) {
  return transpose(x, mlir::computePermutationVector(rankOf(x), from, to));
}

Value GraphBuilder::transpose(Value x, ArrayRef<int64_t> axes) {
  if (llvm::is_sorted(axes))
    return x;
  return make<TransposeOp>(typeOf(x).clone(mlir::applyPermutation(shapeOf(x), axes)), x, axes);
}

Value GraphBuilder::reshape(Value x, ArrayRef<int64_t> shape) {
  if (shapeOf(x) == shape)
    return x;
  return make<ReshapeOp>(typeOf(x).clone(shape), x);
}

Value GraphBuilder::window(Value x, ArrayRef<int64_t> shape, ArrayRef<mlir::AffineExpr> indices) {
  auto map = mlir::AffineMap::get(shape.size(), 0, indices, getContext());
  if (map.isIdentity() && shapeOf(x) == shape)
    return x;
  return make<WindowOp>(typeOf(x).clone(shape), x, map);
}

Value GraphBuilder::spread(Value x, ArrayRef<int64_t> shape, ArrayRef<mlir::AffineExpr> indices) {
  auto map = mlir::AffineMap::get(rankOf(x), 0, indices, getContext());
  if (map.isIdentity() && shapeOf(x) == shape)
    return x;
  return make<SpreadOp>(typeOf(x).clone(shape), x, map);
}

Value GraphBuilder::slice(Value x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  Shape shape(shapeOf(x));
  shape[axis] = size;
  auto indices = llvm::to_vector(getMultiDimIdentityMap(rankOf(x)).getResults());
  indices[axis] = indices[axis] * step + start;
  return window(x, shape, indices);
}

Value GraphBuilder::gather(Value table, Value ids, int64_t sharedAxes) {
  Shape shape(shapeOf(ids));
  llvm::append_range(shape, shapeOf(table).drop_front(sharedAxes + 1));
  return make<GatherOp>(typeOf(table).clone(shape), table, ids, sharedAxes);
}

Value GraphBuilder::scatterAdd(Value updates, Value ids, int64_t entries, int64_t sharedAxes,
                               Value live) {
  Shape shape(shapeOf(ids).take_front(sharedAxes));
  shape.push_back(entries);
  llvm::append_range(shape, shapeOf(updates).drop_front(rankOf(ids)));
  return make<ScatterAddOp>(typeOf(updates).clone(shape), updates, ids, sharedAxes, live);
}

Value GraphBuilder::sum(Value x, ArrayRef<int64_t> axes, Value live) {
  if (!axes.empty() && axes.back() == rankOf(x) - 1 && axes.back() != 0) {
    x = sumAlong(*this, Reduction::SumLanes, x, axes.back(), kMaxTermsInLanes);
    axes = axes.drop_back();
  }
  // A sum with too many terms is taken an axis at a time. An axis that `live` bounds stays whole.
  while (axes.size() > (live ? 1 : 0) && countTerms(x, axes) > kMaxTermsInChains) {
    x = sumAlong(*this, Reduction::SumChains, x, axes.back(), kMaxTermsInChains);
    axes = axes.drop_back();
  }
  return reduce(*this, Reduction::SumChains, x, axes, live);
}

Value GraphBuilder::max(Value x, ArrayRef<int64_t> axes) {
  return reduce(*this, Reduction::Max, x, axes);
}

Value GraphBuilder::any(Value mask) {
  return reduce(*this, Reduction::Any, mask, llvm::to_vector(llvm::seq(rankOf(mask))));
}

Value GraphBuilder::contract(Value lhs, ArrayRef<int64_t> lhsLoops, Value rhs,
                             ArrayRef<int64_t> rhsLoops, int64_t resultRank) {
  Shape shape(resultRank);
  for (auto [operand, loops] : {std::pair(lhs, lhsLoops), {rhs, rhsLoops}})
    for (auto [loop, size] : llvm::zip_equal(loops, shapeOf(operand)))
      if (loop < resultRank)
        shape[loop] = size;
  return make<ContractOp>(typeOf(lhs).clone(shape), lhs, lhsLoops, rhs, rhsLoops, Value());
}

Key GraphBuilder::foldIn(Key key, Value index) {
  llvm::SmallVector<Value, 4> operands{key.word0, key.word1, intConstant(0), index};
  return {apply(Elementwise::Threefry0, operands), apply(Elementwise::Threefry1, operands)};
}

Value GraphBuilder::randomBits(Key key, ArrayRef<int64_t> shape) {
  Value lower = rowMajorIndex(*this, shape);
  Value upper =
      typeOf(lower).getNumElements() > UINT32_MAX ? upperWordOfIndex(*this, lower) : intConstant(0);
  llvm::SmallVector<Value, 4> operands{key.word0, key.word1, upper, lower};
  Value first = apply(Elementwise::Threefry0, operands);
  return apply(Elementwise::Xor, {first, apply(Elementwise::Threefry1, operands)});
}

Value GraphBuilder::randomUniform(Key key, ArrayRef<int64_t> shape) {
  // The top 23 bits become the fraction of a float in [1, 2).
  Value fraction = apply(Elementwise::Shr, {randomBits(key, shape), intConstant(9, shape)});
  Value bits = apply(Elementwise::Or, {fraction, intConstant(std::bit_cast<int32_t>(1.0F), shape)});
  return apply(Elementwise::Sub, {bitcast(bits), floatConstant(1, shape)});
}

} // namespace voltaic::vt
