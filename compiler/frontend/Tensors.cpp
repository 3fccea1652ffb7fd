#include "compiler/frontend/Tensors.h"

#include "compiler/frontend/Sums.h"

#include <cmath>

namespace voltaic::frontend {
namespace {

using vt::Elementwise;

float toF32(const Value &value) {
  double number = value.is<bool>() ? *value.as<bool>() : toNumber(value, "an element");
  auto rounded = static_cast<float>(number);
  if (std::isfinite(number) && !std::isfinite(rounded))
    throw Error("{} is too large for f32", number);
  return rounded;
}

int32_t toI32(const Value &value) {
  int64_t number = value.is<bool>() ? *value.as<bool>() : toInteger(value, "an element");
  if (!std::in_range<int32_t>(number))
    throw Error("{} is too large for i32", number);
  return static_cast<int32_t>(number);
}

vt::Shape broadcastAll(llvm::ArrayRef<mlir::Value> operands, std::string_view name) {
  vt::Shape shape;
  for (auto [index, operand] : llvm::enumerate(operands)) {
    for (mlir::Value earlier : operands.take_front(index))
      if (!vt::broadcastShapes(vt::shapeOf(earlier), vt::shapeOf(operand)))
        throw Error("the shapes in `{}` do not broadcast: {} and {}", name, showType(earlier),
                    showType(operand));
    shape = *vt::broadcastShapes(shape, vt::shapeOf(operand));
  }
  checkShape(shape);
  return shape;
}

/// Arithmetic on a weighted loss keeps its weights, so that `cross_entropy(...) + penalty` works.
Value withWeightsOf(Tape &tape, mlir::Value result, llvm::ArrayRef<Value> operands) {
  for (const Value &operand : operands)
    if (const auto *tensor = operand.as<Tensor>(); tensor && tensor->weights)
      return {Tensor{result, tape.builder().broadcastTo(tensor->weights, vt::shapeOf(result))}};
  return {Tensor{result}};
}

void flattenLiteral(const Value &value, llvm::ArrayRef<int64_t> shape, std::vector<Value> &items) {
  const auto *list = value.as<ListPtr>();
  if (shape.empty() && (value.isNumber() || value.is<bool>()))
    return items.push_back(value);
  if (shape.empty() || !list || std::ssize((*list)->items) != shape.front())
    throw Error("`tensor` takes numbers in nested lists of equal lengths, but found {}",
                describe(value));
  for (const Value &item : (*list)->items)
    flattenLiteral(item, shape.drop_front(), items);
}

/// Broadcasts a factor's leading axes of size 1. A missing axis is simply a loop that it lacks.
mlir::Value expandBatchAxes(Tape &tape, mlir::Value x, llvm::ArrayRef<int64_t> batch) {
  if (vt::rankOf(x) <= 2)
    return x;
  vt::Shape shape(batch.take_back(vt::rankOf(x) - 2));
  llvm::append_range(shape, vt::shapeOf(x).take_back(2));
  checkShape(shape);
  return tape.builder().broadcastTo(x, shape);
}

llvm::ArrayRef<int64_t> batchAxes(mlir::Value x) {
  return vt::shapeOf(x).drop_back(std::min<int64_t>(vt::rankOf(x), 2));
}

vt::Shape axesAsWritten(const Value &axes, llvm::ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(toIntegers(axes, "`axis`"),
                             [&](int64_t it) { return toAxis(it, shape); });
}

} // namespace

DType promote(DType a, DType b) { return isFloat(a) || b == DType::Bool ? a : b; }

bool hasRows(const Value &value, int64_t rows) {
  const auto *tensor = value.as<Tensor>();
  return tensor && vt::rankOf(tensor->value) > 0 && vt::shapeOf(tensor->value).front() == rows;
}

DType dtypeOf(const Value &value, std::string_view name) {
  if (const auto *tensor = value.as<Tensor>())
    return vt::dtypeOf(tensor->value);
  if (value.is<double>())
    return DType::F32;
  if (value.is<int64_t>())
    return DType::I32;
  if (value.is<bool>())
    return DType::Bool;
  throw Error("`{}` takes numbers or tensors, but got {}", name, describe(value))
      .help(value.is<ListPtr>() ? "`tensor([...])` makes a tensor from a list of numbers" : "");
}

mlir::Value toTensor(Tape &tape, const Value &value, DType element, std::string_view name) {
  DType actual = dtypeOf(value, name);
  if (element == DType::Bool && actual != DType::Bool)
    throw Error("`{}` takes true or false values, but got {}", name, describe(value));
  vt::GraphBuilder &b = tape.builder();
  if (const auto *tensor = value.as<Tensor>())
    return actual == element ? tensor->value : b.convert(tensor->value, tape.typeOf(element));
  if (element == DType::Bool)
    return b.boolConstant(*value.as<bool>());
  return element == DType::I32 ? b.intConstant(toI32(value)) : b.floatConstant(toF32(value));
}

mlir::Value toTensor(Tape &tape, const Value &value, std::string_view name) {
  return toTensor(tape, value, dtypeOf(value, name), name);
}

mlir::Value literalTensor(Tape &tape, const Value &value) {
  if (!value.is<ListPtr>())
    return toTensor(tape, value, "tensor");
  vt::Shape shape;
  for (const auto *list = value.as<ListPtr>(); list; list = (*list)->items.front().as<ListPtr>()) {
    shape.push_back(std::ssize((*list)->items));
    checkShape(shape);
  }
  std::vector<Value> items;
  flattenLiteral(value, shape, items);
  DType element = DType::Bool;
  for (const Value &item : items)
    element = promote(element, dtypeOf(item, "tensor"));

  auto type = mlir::RankedTensorType::get(shape, tape.typeOf(element));
  auto constant = [&](auto convert) -> mlir::Value {
    auto elements = llvm::map_to_vector(items, convert);
    return vt::ConstantOp::create(tape.builder(), type,
                                  mlir::DenseElementsAttr::get(type, llvm::ArrayRef(elements)));
  };
  if (element == DType::Bool)
    return constant([](const Value &item) { return *item.as<bool>(); });
  return element == DType::I32 ? constant(toI32) : constant(toF32);
}

Value elementwise(Tape &tape, Elementwise kind, llvm::ArrayRef<Value> operands, DType least,
                  std::string_view name) {
  DType element = least;
  if (least != DType::Bool)
    for (const Value &operand : operands)
      element = promote(element, dtypeOf(operand, name));
  // A mismatch is reported with the types that the user wrote, so convert only afterwards.
  llvm::SmallVector<mlir::Value> tensors;
  for (const Value &operand : operands)
    if (const auto *tensor = operand.as<Tensor>())
      tensors.push_back(tensor->value);
  broadcastAll(tensors, name);
  tensors = llvm::map_to_vector(
      operands, [&](const Value &operand) { return toTensor(tape, operand, element, name); });
  return withWeightsOf(tape, tape.builder().apply(kind, tensors), operands);
}

Value select(Tape &tape, const Value &mask, const Value &chosen, const Value &other) {
  DType element = promote(dtypeOf(chosen, "where"), dtypeOf(other, "where"));
  llvm::SmallVector<mlir::Value> tensors{toTensor(tape, mask, DType::Bool, "where"),
                                         toTensor(tape, chosen, element, "where"),
                                         toTensor(tape, other, element, "where")};
  broadcastAll(tensors, "where");
  return withWeightsOf(tape, tape.builder().apply(Elementwise::Select, tensors), {chosen, other});
}

Value power(Tape &tape, const Value &base, const Value &exponent) {
  double number = exponent.isNumber() ? toNumber(exponent, "the exponent") : std::nan("");
  if (number == 0.5)
    return elementwise(tape, Elementwise::Sqrt, base, DType::F32, "**");
  // Small whole powers are products: those are faster, and round no worse than `pow`.
  constexpr double kMaxProduct = 16;
  bool staysInteger = exponent.is<int64_t>() && number >= 0 && dtypeOf(base, "**") != DType::F32;
  if (!staysInteger && !(std::trunc(number) == number && std::abs(number) <= kMaxProduct))
    return elementwise(tape, Elementwise::Pow, {base, exponent}, DType::F32, "**");

  DType element = staysInteger ? DType::I32 : DType::F32;
  vt::GraphBuilder &b = tape.builder();
  mlir::Value square = toTensor(tape, base, element, "**");
  mlir::Value one = toTensor(tape, {int64_t{1}}, element, "**");
  mlir::Value product;
  for (auto bits = static_cast<uint64_t>(std::abs(number)); bits != 0; bits >>= 1) {
    if (bits & 1)
      product = product ? b.apply(Elementwise::Mul, {product, square}) : square;
    square = b.apply(Elementwise::Mul, {square, square});
  }
  if (!product)
    product = b.broadcastTo(one, vt::shapeOf(square));
  return withWeightsOf(tape, number < 0 ? b.apply(Elementwise::Div, {one, product}) : product,
                       base);
}

Value matmul(Interpreter &in, const Value &left, const Value &right) {
  Tape &tape = in.tape();
  bool inFloats = promote(dtypeOf(left, "@"), dtypeOf(right, "@")) == DType::F32;
  mlir::Value lhs = toTensor(tape, left, inFloats ? DType::F32 : dtypeOf(left, "@"), "@");
  mlir::Value rhs = toTensor(tape, right, inFloats ? DType::F32 : dtypeOf(right, "@"), "@");
  int64_t lhsRank = vt::rankOf(lhs);
  int64_t rhsRank = vt::rankOf(rhs);
  if (lhsRank == 0 || rhsRank == 0)
    throw Error("`@` needs an axis on each side, but got {} and {}", show(left), show(right))
        .help("`*` multiplies by a scalar");
  int64_t lhsInner = vt::shapeOf(lhs).back();
  int64_t rhsInner = vt::shapeOf(rhs)[std::max<int64_t>(rhsRank - 2, 0)];
  if (lhsInner != rhsInner)
    throw Error("inner sizes of `@` differ: {} and {}, in {} @ {}", lhsInner, rhsInner, show(left),
                show(right));
  std::optional<vt::Shape> batch = vt::broadcastShapes(batchAxes(lhs), batchAxes(rhs));
  if (!batch)
    throw Error("the leading axes in `@` do not broadcast: {} and {}", show(left), show(right));

  // The loops are the batch axes, the rows and columns where they exist, and the summed one.
  auto batchLoops = [&](mlir::Value x) {
    int64_t end = std::ssize(*batch);
    return vt::Shape(llvm::to_vector(llvm::seq<int64_t>(end - std::ssize(batchAxes(x)), end)));
  };
  vt::Shape shape = *batch;
  vt::Shape lhsLoops = batchLoops(lhs);
  vt::Shape rhsLoops = batchLoops(rhs);
  int64_t summed = std::ssize(shape) + (lhsRank > 1) + (rhsRank > 1);
  if (lhsRank > 1) {
    lhsLoops.push_back(std::ssize(shape));
    shape.push_back(vt::shapeOf(lhs)[lhsRank - 2]);
  }
  lhsLoops.push_back(summed);
  rhsLoops.push_back(summed);
  if (rhsRank > 1) {
    rhsLoops.push_back(std::ssize(shape));
    shape.push_back(vt::shapeOf(rhs).back());
  }
  checkShape(shape);
  lhs = expandBatchAxes(tape, lhs, *batch);
  rhs = expandBatchAxes(tape, rhs, *batch);
  return {Tensor{sumProducts(in, {lhs, lhsLoops, rhs, rhsLoops, summed})}};
}

Tensor attachWeights(Tape &tape, const Value &values, const Value &weights) {
  mlir::Value x = toTensor(tape, values, DType::F32, "weighted");
  mlir::Value w = toTensor(tape, weights, DType::F32, "weighted");
  bool fits = vt::rankOf(w) <= vt::rankOf(x);
  for (auto [size, full] : llvm::zip(vt::shapeOf(w), vt::shapeOf(x)))
    fits &= size == full || size == 1;
  if (!fits)
    throw Error("the weights {} do not match the leading axes of the values {}", showType(w),
                showType(x));
  return {x,
          tape.builder().broadcast(w, vt::shapeOf(x), llvm::to_vector(llvm::seq(vt::rankOf(w))))};
}

int64_t toAxis(int64_t axis, llvm::ArrayRef<int64_t> shape) {
  int64_t rank = std::ssize(shape);
  if (axis < -rank || axis >= rank)
    throw Error("a tensor of shape {} has no axis {}", showShape(shape), axis);
  return axis < 0 ? axis + rank : axis;
}

vt::Shape toAxes(const Value &axes, llvm::ArrayRef<int64_t> shape) {
  if (axes.is<None>())
    return vt::Shape(llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))));
  vt::Shape result = axesAsWritten(axes, shape);
  llvm::sort(result);
  if (std::ranges::adjacent_find(result) != result.end())
    throw Error("{} names one axis twice", show(axes));
  return result;
}

mlir::Value reshape(Tape &tape, mlir::Value x, vt::Shape shape) {
  std::string wanted = showShape(shape);
  int64_t elements = vt::typeOf(x).getNumElements();
  auto *open = llvm::find(shape, -1);
  if (open != shape.end())
    *open = 1;
  if (llvm::is_contained(shape, -1))
    throw Error("only one size may be -1, but the shape is {}", wanted);
  checkShape(shape);
  if (open != shape.end())
    *open = elements / llvm::product_of(shape);
  if (llvm::product_of(shape) != elements)
    throw Error("cannot reshape {}, with {} elements, to {}", showType(x), elements, wanted);
  checkShape(shape);
  return tape.builder().reshape(x, shape);
}

mlir::Value transpose(Tape &tape, mlir::Value x, const Value &axes) {
  vt::Shape order = toAxes(axes, vt::shapeOf(x));
  if (std::ssize(order) != vt::rankOf(x))
    throw Error("`transpose` needs every axis of {} once, but got {}", showType(x), show(axes));
  std::ranges::reverse(order);
  return tape.builder().transpose(x, axes.is<None>() ? order : axesAsWritten(axes, vt::shapeOf(x)));
}

} // namespace voltaic::frontend
