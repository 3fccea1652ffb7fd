// The interpreter does not use the ops' index maps, so that a test can hold the maps against it.
#include "compiler/reference/Interpreter.h"

#include "compiler/ir/Indices.h"
#include "compiler/ir/Part.h"
#include "compiler/math/Composites.h"
#include "compiler/reference/Int8.h"
#include "compiler/reference/Tables.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <array>
#include <cmath>
#include <limits>

namespace voltaic::reference {

using llvm::ArrayRef;
using vt::Elementwise;
using vt::Shape;
using Offsets = std::vector<int64_t>;
using Operands = ArrayRef<const Tensor *>;

namespace {

/// The offsets that a nest of loops visits in row-major order, given each loop's stride.
Offsets visit(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides) {
  Offsets offsets{0};
  for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
    Offsets inner;
    inner.reserve(offsets.size() * size);
    for (int64_t offset : offsets)
      for (int64_t index = 0; index < size; ++index)
        inner.push_back(offset + index * stride);
    offsets = std::move(inner);
  }
  return offsets;
}

/// How far each of `loopCount` loops moves in `tensor`, whose axis `i` follows `loops[i]`.
Shape loopStrides(const Tensor &tensor, ArrayRef<int64_t> loops, size_t loopCount) {
  Shape strides(loopCount, 0);
  ArrayRef<int64_t> shape = tensor.type.getShape();
  for (auto [loop, size, stride] : llvm::zip_equal(loops, shape, mlir::computeStrides(shape)))
    strides[loop] = size == 1 ? 0 : stride;
  return strides;
}

TermOffsets offsetsIn(const Tensor &tensor, ArrayRef<int64_t> loops, Shape sizes, size_t rank,
                      const Tensor *live) {
  if (live)
    sizes[rank] = std::clamp<int64_t>(std::llround(live->values[0]), 0, sizes[rank]);
  Shape strides = loopStrides(tensor, loops, sizes.size());
  return {visit(ArrayRef(sizes).take_front(rank), ArrayRef(strides).take_front(rank)),
          visit(ArrayRef(sizes).drop_front(rank), ArrayRef(strides).drop_front(rank))};
}

/// The first and the end of the terms that `op` takes, of the `count` that are live.
std::pair<int64_t, int64_t> termsTakenBy(mlir::Operation *op, Operands operands, int64_t count) {
  std::optional<vt::Part> part = vt::Part::of(op);
  if (!part)
    return {0, count};
  operands = operands.take_back(part->operandCount());
  auto begin = std::clamp<int64_t>(std::llround(operands[vt::Part::kBegin]->values[0]), 0, count);
  return {begin,
          std::clamp<int64_t>(std::llround(operands[vt::Part::kEnd]->values[0]), begin, count)};
}

/// Element `index` of `op`, a sum in chains of `count` live terms, or a part of one.
template <typename Real, typename AddTerm>
Real sumChains(mlir::Operation *op, Operands operands, size_t index, int64_t count,
               AddTerm addTerm) {
  auto [begin, end] = termsTakenBy(op, operands, count);
  Real total = 0;
  Real chain = 0;
  if (std::optional<vt::Part> part = vt::Part::of(op); part && part->hasStart)
    (part->isOneChain ? chain : total) = static_cast<Real>(operands.back()->values[index]);
  for (int64_t k = begin; k < end; ++k) {
    chain = addTerm(chain, k);
    if ((k + 1 - begin) % vt::kChainLength == 0)
      total += std::exchange(chain, 0);
  }
  return total + chain;
}

template <typename Real>
Real sumLanes(ArrayRef<Real> terms) {
  std::array<Real, vt::kSumLanes> lanes{};
  for (auto [index, term] : llvm::enumerate(terms))
    lanes[index % vt::kSumLanes] += term;
  for (int64_t half = vt::kSumLanes / 2; half >= 1; half /= 2)
    for (int64_t lane = 0; lane < half; ++lane)
      lanes[lane] += lanes[lane + half];
  return lanes[0];
}

template <typename Real>
Real combine(vt::ReduceOp op, Operands operands, size_t index, ArrayRef<Real> terms) {
  switch (op.getKind()) {
  case vt::Reduction::SumChains:
    return sumChains<Real>(op, operands, index, terms.size(),
                           [&](Real chain, int64_t k) { return chain + terms[k]; });
  case vt::Reduction::SumLanes:
    return sumLanes(terms);
  case vt::Reduction::Max: {
    Real greatest = -std::numeric_limits<Real>::infinity();
    for (Real term : terms)
      if (term > greatest || std::isnan(term))
        greatest = term;
    return greatest + Real(0);
  }
  case vt::Reduction::Any:
    return llvm::is_contained(terms, Real(1));
  }
  llvm_unreachable("unknown reduction");
}

template <typename Real>
Tensor evaluateSum(vt::ReduceOp op, Operands operands) {
  const Tensor &input = *operands[0];
  Tensor result = Tensor::zeros(op.getType());
  TermOffsets at = std::move(termOffsetsOf(op, operands).front());
  std::vector<Real> terms(at.terms.size());
  for (auto [index, start] : llvm::enumerate(at.results)) {
    for (auto [term, offset] : llvm::zip_equal(terms, at.terms))
      term = static_cast<Real>(input.values[start + offset]);
    result.values[index] = combine<Real>(op, operands, index, terms);
  }
  return result;
}

/// The blocks of each line of a factor, by the line's offset.
using Lines = llvm::DenseMap<int64_t, std::vector<QuantizedBlock>>;

Lines quantizeLines(vt::ContractOp op, Operands operands, vt::Factor factor,
                    const TermOffsets &at) {
  const Tensor &tensor = *operands[static_cast<size_t>(factor)];
  auto [begin, end] = termsTakenBy(op, operands, std::ssize(at.terms));
  Lines lines;
  for (int64_t line : at.results) {
    auto [blocks, isNew] = lines.try_emplace(line);
    for (int64_t first = begin; isNew && first < end; first += vt::kChainLength) {
      std::vector<float> terms;
      for (int64_t k : llvm::seq(first, std::min(first + vt::kChainLength, end)))
        terms.push_back(static_cast<float>(tensor.values[line + at.terms[k]]));
      blocks->second.emplace_back(terms, factor == op.getInt8());
    }
  }
  return lines;
}

Tensor multiplyInInt8(vt::ContractOp op, Operands operands) {
  const std::vector<TermOffsets> offsets = termOffsetsOf(op, operands);
  const Lines lhs = quantizeLines(op, operands, vt::Factor::Lhs, offsets[0]);
  const Lines rhs = quantizeLines(op, operands, vt::Factor::Rhs, offsets[1]);
  std::optional<vt::Part> part = vt::Part::of(op);
  Tensor result = Tensor::zeros(op.getType());
  for (auto [index, value] : llvm::enumerate(result.values)) {
    float total = part && part->hasStart ? static_cast<float>(operands.back()->values[index]) : 0;
    for (const auto &[a, b] :
         llvm::zip_equal(lhs.at(offsets[0].results[index]), rhs.at(offsets[1].results[index])))
      total += multiplyBlocks(a, b);
    value = total;
  }
  return result;
}

template <typename Real>
Tensor evaluateSum(vt::ContractOp op, Operands operands) {
  if (std::is_same_v<Real, float> && op.getInt8())
    return multiplyInInt8(op, operands);
  Tensor result = Tensor::zeros(op.getType());
  std::vector<TermOffsets> offsets = termOffsetsOf(op, operands);
  const TermOffsets &lhs = offsets[0];
  const TermOffsets &rhs = offsets[1];
  for (size_t index = 0; index < result.values.size(); ++index)
    result.values[index] =
        sumChains<Real>(op, operands, index, lhs.terms.size(), [&](Real chain, int64_t k) {
          auto a = static_cast<Real>(operands[0]->values[lhs.results[index] + lhs.terms[k]]);
          auto b = static_cast<Real>(operands[1]->values[rhs.results[index] + rhs.terms[k]]);
          return std::fma(a, b, chain);
        });
  return result;
}

/// Reads `input` so that its axis `i` follows result axis `axes[i]`.
Tensor view(const Tensor &input, ArrayRef<int64_t> axes, mlir::RankedTensorType type) {
  Tensor result{type, {}};
  for (int64_t offset : visit(type.getShape(), loopStrides(input, axes, type.getRank())))
    result.values.push_back(input.values[offset]);
  return result;
}

/// For each point of `from`, its offset in `to` under `map`, or -1 if it falls outside.
Offsets follow(mlir::AffineMap map, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Offsets offsets(llvm::product_of(from));
  Shape point(from.size(), 0);
  for (int64_t &offset : offsets) {
    for (auto [index, size] : llvm::zip_equal(map.getResults(), to)) {
      int64_t at = vt::evaluateIndex(index, point);
      offset = offset < 0 || at < 0 || at >= size ? -1 : offset * size + at;
    }
    for (int64_t axis = std::ssize(from) - 1; axis >= 0 && ++point[axis] == from[axis]; --axis)
      point[axis] = 0;
  }
  return offsets;
}

Tensor window(vt::WindowOp op, const Tensor &input) {
  Tensor result{vt::typeOf(op), {}};
  for (int64_t offset : follow(op.getMap(), vt::shapeOf(op), input.type.getShape()))
    result.values.push_back(offset < 0 ? 0 : input.values[offset]);
  return result;
}

Tensor spread(vt::SpreadOp op, const Tensor &input) {
  Tensor result = Tensor::zeros(op.getType());
  Offsets offsets = follow(op.getMap(), input.type.getShape(), vt::shapeOf(op));
  for (auto [offset, value] : llvm::zip_equal(offsets, input.values))
    if (offset >= 0)
      result.values[offset] = value;
  return result;
}

/// The sizes of a gather or a scatter, each group of axes taken as one.
struct Lookup {
  Lookup(ArrayRef<int64_t> table, ArrayRef<int64_t> ids, size_t shared)
      : entries(table[shared]), places(llvm::product_of(ids.drop_front(shared))),
        rest(llvm::product_of(table.drop_front(shared + 1))) {}

  int64_t entries;
  int64_t places;
  int64_t rest;
};

Tensor gather(vt::GatherOp op, const Tensor &table, const Tensor &ids) {
  auto [entries, places, rest] = Lookup(table.type.getShape(), ids.type.getShape(), op.getShared());
  Tensor result = Tensor::zeros(op.getType());
  for (int64_t place : llvm::seq(std::ssize(ids.values)))
    if (int64_t id = std::llround(ids.values[place]); id >= 0 && id < entries)
      std::copy_n(&table.values[(place / places * entries + id) * rest], rest,
                  &result.values[place * rest]);
  return result;
}

template <typename Real>
Tensor evaluateSum(vt::ScatterAddOp op, Operands operands) {
  ArrayRef<int64_t> idShape = vt::shapeOf(op.getIds());
  Lookup sizes(vt::shapeOf(op), idShape, op.getShared());
  int64_t count = sizes.places;
  if (op.getLive()) {
    int64_t rows = idShape[op.getShared()];
    count = count / rows * std::clamp<int64_t>(std::llround(operands[2]->values[0]), 0, rows);
  }
  Tensor result = Tensor::zeros(op.getType());
  for (int64_t index : llvm::seq(std::ssize(result.values))) {
    int64_t entry = index / sizes.rest;
    int64_t first = entry / sizes.entries * sizes.places;
    result.values[index] = sumChains<Real>(op, operands, index, count, [&](Real chain, int64_t k) {
      bool isNamed = operands[1]->values[first + k] == static_cast<double>(entry % sizes.entries);
      double update = operands[0]->values[(first + k) * sizes.rest + index % sizes.rest];
      return chain + static_cast<Real>(isNamed ? update : 0);
    });
  }
  return result;
}

Tensor iota(vt::IotaOp op) {
  Shape strides(vt::rankOf(op), 0);
  strides[op.getAxis()] = 1;
  Offsets indices = visit(vt::shapeOf(op), strides);
  return {vt::typeOf(op), {indices.begin(), indices.end()}};
}

/// Applies a kind to floats without rounding to f32. Nothing for the kinds that only move bits.
std::optional<double> applyInDouble(Elementwise kind, ArrayRef<double> operands) {
  double x = operands.front();
  double y = operands.size() > 1 ? operands[1] : 0;
  // clang-format off
  switch (kind) {
  case Elementwise::Add: return x + y;
  case Elementwise::Sub: return x - y;
  case Elementwise::Mul: return x * y;
  case Elementwise::Div: return x / y;
  case Elementwise::Fma: return std::fma(x, y, operands[2]);
  case Elementwise::Sqrt: return std::sqrt(x);
  case Elementwise::Neg: return -x;
  case Elementwise::Abs: return std::abs(x);
  case Elementwise::Floor: return std::floor(x);
  case Elementwise::Eq: return x == y;
  case Elementwise::Ne: return x != y;
  case Elementwise::Lt: return x < y;
  case Elementwise::Le: return x <= y;
  case Elementwise::Select: return x != 0 ? y : operands[2];
  case Elementwise::Max: return x > y || std::isnan(x) ? x : y;
  case Elementwise::Min: return x < y || std::isnan(x) ? x : y;
  case Elementwise::GatedMul: return x == 0 ? 0 : x * y;
  case Elementwise::Copy:
  case Elementwise::StopGradient:
  case Elementwise::WithGradientOf: return x;
  case Elementwise::Exp: return std::exp(x);
  case Elementwise::Expm1: return std::expm1(x);
  case Elementwise::Log: return std::log(x);
  case Elementwise::Log1p: return std::log1p(x);
  case Elementwise::Tanh: return std::tanh(x);
  case Elementwise::Erf: return std::erf(x);
  case Elementwise::Sin: return std::sin(x);
  case Elementwise::Cos: return std::cos(x);
  case Elementwise::Pow: return std::pow(x, y);
  default: return std::nullopt;
  }
  // clang-format on
}

Tensor elementwise(vt::ElementwiseOp op, Operands operands, Precision precision) {
  Tensor result = Tensor::zeros(op->getResult(0).getType());
  Elementwise kind = op.getKind();
  DType resultElement = result.element();
  auto elements = llvm::map_to_vector(operands, [](const Tensor *t) { return t->element(); });
  bool inDouble = precision == Precision::Double && elements.back() == DType::F32;

  for (size_t index = 0; index < result.values.size(); ++index) {
    llvm::SmallVector<double, 4> values;
    llvm::SmallVector<Scalar, 4> scalars;
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      values.push_back(operands[operand]->values[index]);
      scalars.emplace_back(values.back(), elements[operand]);
    }
    std::optional<double> wide = inDouble ? applyInDouble(kind, values) : std::nullopt;
    result.values[index] = wide ? *wide : applyElementwise(kind, scalars, resultElement).asDouble();
  }
  return result;
}

} // namespace

std::vector<TermOffsets> termOffsetsOf(mlir::Operation *op, Operands operands) {
  int64_t rank = vt::rankOf(op->getResult(0));
  if (auto product = llvm::dyn_cast<vt::ContractOp>(op)) {
    const Tensor *live = product.getLive() ? operands[2] : nullptr;
    return {offsetsIn(*operands[0], product.getLhsLoops(), product.getLoopSizes(), rank, live),
            offsetsIn(*operands[1], product.getRhsLoops(), product.getLoopSizes(), rank, live)};
  }
  auto sum = llvm::dyn_cast<vt::ReduceOp>(op);
  if (!sum)
    return {};
  const Tensor &input = *operands[0];
  Shape loops;
  Shape sizes(input.type.getRank());
  int64_t nextKept = 0;
  int64_t nextSummed = rank;
  for (int64_t axis : llvm::seq(input.type.getRank())) {
    loops.push_back(llvm::is_contained(sum.getAxes(), axis) ? nextSummed++ : nextKept++);
    sizes[loops.back()] = input.type.getDimSize(axis);
  }
  return {offsetsIn(input, loops, sizes, rank, sum.getLive() ? operands[1] : nullptr)};
}

std::optional<Tensor> evaluate(mlir::Operation *op, Operands operands, Precision precision) {
  return llvm::TypeSwitch<mlir::Operation *, std::optional<Tensor>>(op)
      .Case([&](vt::ConstantOp constant) { return Tensor::fromAttribute(constant.getValue()); })
      .Case([&](vt::IotaOp indices) { return iota(indices); })
      .Case([&](vt::ElementwiseOp each) { return elementwise(each, operands, precision); })
      .Case([&](vt::BroadcastOp broadcast) {
        return view(*operands[0], broadcast.getAxes(), vt::typeOf(broadcast));
      })
      .Case([&](vt::TransposeOp transpose) {
        return view(*operands[0], mlir::invertPermutationVector(transpose.getAxes()),
                    vt::typeOf(transpose));
      })
      // A tensor in blocks keeps its values here, and each product that reads it rounds them.
      .Case<vt::ReshapeOp, vt::BatchOp, vt::QuantizeOp>(
          [&](auto same) { return Tensor{vt::typeOf(same), operands[0]->values}; })
      .Case([&](vt::WindowOp view) { return window(view, *operands[0]); })
      .Case([&](vt::SpreadOp view) { return spread(view, *operands[0]); })
      .Case([&](vt::GatherOp lookup) { return gather(lookup, *operands[0], *operands[1]); })
      .Case([&](vt::SegmentSumOp sum) { return evaluateSegmentSum(sum, operands); })
      .Case([&](vt::PutOp) { return evaluatePut(*operands[0], *operands[1], *operands[2]); })
      .Case<vt::ScatterAddOp, vt::ReduceOp, vt::ContractOp>([&](auto sum) {
        return precision == Precision::Single ? evaluateSum<float>(sum, operands)
                                              : evaluateSum<double>(sum, operands);
      })
      .Default([](mlir::Operation *) { return std::nullopt; });
}

namespace {

using Results = llvm::Expected<std::vector<Tensor>>;

Results runBlock(mlir::Block &block, ArrayRef<Tensor> arguments, Precision precision,
                 Inspector inspect) {
  llvm::DenseMap<mlir::Value, Tensor> values;
  llvm::DenseMap<mlir::Value, size_t> usesLeft;
  for (auto [parameter, argument] : llvm::zip_equal(block.getArguments(), arguments))
    values[parameter] = argument;

  for (mlir::Operation &op : block.without_terminator()) {
    auto operands = llvm::map_to_vector(
        op.getOperands(), [&](mlir::Value operand) { return &std::as_const(values).at(operand); });
    Results results = evaluateAll(&op, operands, precision, inspect);
    if (!results)
      return results;
    for (auto [result, tensor] : llvm::zip_equal(op.getResults(), *results))
      values[result] = std::move(tensor);
    for (mlir::Value operand : op.getOperands())
      if (--usesLeft.try_emplace(operand, operand.getNumUses()).first->second == 0)
        values.erase(operand);
  }

  std::vector<Tensor> results;
  for (mlir::Value result : block.getTerminator()->getOperands())
    results.push_back(values[result]);
  return results;
}

Results scan(vt::ScanOp op, Operands operands, Precision precision, Inspector inspect) {
  std::vector<Tensor> arguments;
  for (auto [index, argument] : llvm::enumerate(op.getBody().getArguments()))
    arguments.push_back(op.isSequence(index) ? Tensor::zeros(argument.getType())
                                             : *operands[index]);
  std::vector<Tensor> results;
  for (mlir::Type type : op.getResultTypes())
    results.push_back(Tensor::zeros(type));

  for (size_t iteration : llvm::seq(op.getLength())) {
    size_t place = op.getReverse() ? op.getLength() - 1 - iteration : iteration;
    for (auto [index, item] : llvm::enumerate(arguments))
      if (size_t size = item.values.size(); op.isSequence(index))
        std::copy_n(&operands[index]->values[place * size], size, item.values.begin());
    Results yielded = runBlock(op.getBody().front(), arguments, precision, inspect);
    if (!yielded)
      return yielded;
    for (auto [index, tensor] : llvm::enumerate(*yielded)) {
      if (index < op.getCarriedCount())
        results[index] = arguments[index] = tensor;
      else
        llvm::copy(tensor.values, &results[index].values[place * tensor.values.size()]);
    }
  }
  return results;
}

} // namespace

Results evaluateAll(mlir::Operation *op, Operands operands, Precision precision,
                    Inspector inspect) {
  if (auto loop = llvm::dyn_cast<vt::ScanOp>(op))
    return scan(loop, operands, precision, inspect);
  if (auto sort = llvm::dyn_cast<vt::SortOp>(op))
    return evaluateSort(sort, *operands[0]);
  std::optional<Tensor> result = evaluate(op, operands, precision);
  if (!result)
    return llvm::createStringError("cannot interpret `" + op->getName().getStringRef() + "`");
  if (inspect)
    inspect(op, operands, *result);
  std::vector<Tensor> results;
  results.push_back(std::move(*result));
  return results;
}

Results run(mlir::func::FuncOp function, ArrayRef<Tensor> arguments, Precision precision,
            Inspector inspect) {
  if (arguments.size() != function.getNumArguments())
    return llvm::createStringError("expected %u arguments, not %zu", function.getNumArguments(),
                                   arguments.size());
  for (auto [parameter, argument] : llvm::zip_equal(function.getArguments(), arguments))
    if (argument.type != parameter.getType() ||
        std::ssize(argument.values) != argument.type.getNumElements())
      return llvm::createStringError("argument %u has the wrong type", parameter.getArgNumber());
  return runBlock(function.front(), arguments, precision, inspect);
}

} // namespace voltaic::reference
