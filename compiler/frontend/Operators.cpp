#include "compiler/frontend/Operators.h"

#include "compiler/frontend/Integers.h"
#include "compiler/frontend/Interpreter.h"
#include "compiler/math/Composites.h"

#include <fmt/ranges.h>
#include <llvm/Support/CheckedArithmetic.h>

#include <charconv>
#include <cmath>
#include <limits>

namespace voltaic::frontend {
namespace {

using lang::BinaryOp;
using vt::Elementwise;

// Plain numbers compare and divide with Volta's tolerances.
constexpr double kEqualityTolerance = 1e-9;
constexpr double kSmallestDivisor = std::numeric_limits<double>::epsilon();

bool anyTensor(llvm::ArrayRef<Value> values) {
  return llvm::any_of(values, [](const Value &value) { return value.is<Tensor>(); });
}

Value checked(std::optional<int64_t> result, std::string_view name) {
  if (!result)
    throw Error("`{}` overflows a 64-bit integer", name);
  return {*result};
}

/// Refuses a NaN, and an infinity unless an operand was one already.
Value checked(double result, llvm::ArrayRef<double> operands, std::string_view name) {
  auto isFinite = [](double number) { return std::isfinite(number); };
  if (std::isnan(result) || (!isFinite(result) && llvm::all_of(operands, isFinite)))
    throw Error("`{}` of {} is not a finite number", name, fmt::join(operands, " and "));
  return {result};
}

/// Uses the graph's f32 function, not libm, and gives the double with the same shortest decimal.
double foldAsGraph(Elementwise kind, llvm::ArrayRef<double> operands) {
  auto narrow = llvm::map_to_vector(
      operands, [](double x) { return reference::Scalar(static_cast<float>(x)); });
  std::string digits = fmt::format("{}", reference::applyElementwise(kind, narrow).asFloat());
  double result = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), result);
  return result;
}

std::optional<int64_t> integerPower(int64_t base, int64_t exponent) {
  if (exponent == 0)
    return 1;
  std::optional<int64_t> half = integerPower(base, exponent / 2);
  std::optional<int64_t> square = half ? llvm::checkedMul(*half, *half) : half;
  return square && exponent % 2 ? llvm::checkedMul(*square, base) : square;
}

double floatPower(double base, double exponent) {
  if (exponent == 0.5)
    return std::sqrt(base);
  if (std::trunc(exponent) != exponent || std::abs(exponent) >= 0x1p63)
    return foldAsGraph(Elementwise::Pow, {base, exponent});
  double product = 1;
  for (auto bits = static_cast<uint64_t>(std::abs(exponent)); bits != 0; bits >>= 1, base *= base)
    if (bits & 1)
      product *= base;
  return exponent < 0 ? 1 / product : product;
}

template <typename Number>
Number withSignOf(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

/// Whether `order` is one that `<`, `<=`, `>` or `>=` asks for.
bool satisfies(BinaryOp op, std::partial_ordering order) {
  if (std::is_eq(order))
    return op == BinaryOp::LessEqual || op == BinaryOp::GreaterEqual;
  return op == BinaryOp::Less || op == BinaryOp::LessEqual ? std::is_lt(order) : std::is_gt(order);
}

bool isOrdering(BinaryOp op) { return op >= BinaryOp::Less && op <= BinaryOp::GreaterEqual; }

/// Gives nothing where the result is a float.
std::optional<Value> applyToIntegers(BinaryOp op, int64_t a, int64_t b) {
  std::string_view name = lang::spelling(op);
  if (isOrdering(op))
    return Value{satisfies(op, a <=> b)};
  if (op == BinaryOp::Add)
    return checked(llvm::checkedAdd(a, b), name);
  if (op == BinaryOp::Subtract)
    return checked(llvm::checkedSub(a, b), name);
  if (op == BinaryOp::Multiply)
    return checked(llvm::checkedMul(a, b), name);
  if (op == BinaryOp::Modulo && b != 0)
    return Value{b == -1 ? 0 : withSignOf(a % b, b)};
  if (op == BinaryOp::Power && b >= 0)
    return checked(integerPower(a, b), name);
  return std::nullopt;
}

Value applyToFloats(BinaryOp op, double a, double b) {
  if (isOrdering(op))
    return {satisfies(op, a <=> b)};
  if ((op == BinaryOp::Divide || op == BinaryOp::Modulo) && std::abs(b) < kSmallestDivisor)
    throw b == 0 ? Error("division by zero") : Error("the divisor {} is too close to zero", b);
  auto result = [&](double number) { return checked(number, {a, b}, lang::spelling(op)); };
  switch (op) {
  case BinaryOp::Add:
    return result(a + b);
  case BinaryOp::Subtract:
    return result(a - b);
  case BinaryOp::Multiply:
    return result(a * b);
  case BinaryOp::Divide:
    return result(a / b);
  case BinaryOp::Modulo:
    return result(withSignOf(std::fmod(a, b), b));
  default:
    return result(floatPower(a, b));
  }
}

Error mismatch(BinaryOp op, const Value &left, const Value &right) {
  bool joinsText = op == BinaryOp::Add && (left.is<TextPtr>() || right.is<TextPtr>());
  return Error("cannot apply `{}` to {} and {}", lang::spelling(op), describe(left),
               describe(right))
      .help(joinsText ? "`str(x)` turns a value into a string" : "");
}

template <typename T>
bool both(const Value &left, const Value &right) {
  return left.is<T>() && right.is<T>();
}

template <typename T>
bool same(const Value &left, const Value &right) {
  return both<T>(left, right) && *left.as<T>() == *right.as<T>();
}

bool equal(Interpreter &interpreter, const Value &left, const Value &right) {
  interpreter.spend(1);
  if (both<int64_t>(left, right) || both<bool>(left, right))
    return same<int64_t>(left, right) || same<bool>(left, right);
  if (left.isNumber() && right.isNumber()) {
    double a = toNumber(left, "an operand");
    double b = toNumber(right, "an operand");
    return a == b || std::abs(a - b) <= kEqualityTolerance;
  }
  if (both<TextPtr>(left, right)) {
    interpreter.spendOnText(**left.as<TextPtr>());
    return **left.as<TextPtr>() == **right.as<TextPtr>();
  }
  if (both<ListPtr>(left, right))
    return std::ranges::equal(
        (*left.as<ListPtr>())->items, (*right.as<ListPtr>())->items,
        [&](const Value &a, const Value &b) { return equal(interpreter, read(a), read(b)); });
  auto hasIdentity = [](const Value &value) {
    return value.is<None>() || value.is<Unit>() || value.isCallable() || value.is<DatasetPtr>();
  };
  if (!hasIdentity(left) && !hasIdentity(right))
    throw mismatch(BinaryOp::Equal, left, right);
  return both<None>(left, right) || both<Unit>(left, right) || same<FunctionPtr>(left, right) ||
         same<InstancePtr>(left, right) || same<DatasetPtr>(left, right);
}

Value raiseTensor(Interpreter &interpreter, const Value &base, const Value &exponent) {
  Tape &tape = interpreter.tape();
  if (!exponent.is<Tensor>() || promote(dtypeOf(base, "**"), dtypeOf(exponent, "**")) == DType::F32)
    return power(tape, base, exponent);
  // Only the check of the shapes is wanted here, so the graph does not keep this op.
  elementwise(tape, Elementwise::Mul, {base, exponent}, DType::I32, "**");
  mlir::Value integers = toTensor(tape, base, DType::I32, "**");
  return {Tensor{raiseIntegers(interpreter, integers, toTensor(tape, exponent, DType::I32, "**"))}};
}

/// Whether f32 might order `number` and the integers in `other` wrongly. Below 2^24 that happens
/// only if a fraction rounds to a whole number.
bool needsIntegers(const Value &number, const Value &other) {
  const auto *real = number.as<double>();
  if (!real || std::abs(*real) > 0x1p32 || dtypeOf(other, "") == DType::F32)
    return false;
  double rounded = static_cast<float>(*real);
  return std::abs(rounded) >= kMaxExact || (rounded != *real && std::trunc(rounded) == rounded);
}

Value compareTensors(Tape &tape, Elementwise kind, const Value &left, const Value &right,
                     std::string_view name) {
  dtypeOf(left, name);
  dtypeOf(right, name);
  bool leads = needsIntegers(left, right);
  if (!leads && !needsIntegers(right, left))
    return elementwise(tape, kind, {left, right}, DType::I32, name);

  double number = *(leads ? left : right).as<double>();
  // Plain floats this close count as equal.
  if (std::abs(number - std::round(number)) <= kEqualityTolerance)
    number = std::round(number);
  const Value &integers = leads ? right : left;
  double whole = leads == (kind == Elementwise::Lt) ? std::floor(number) : std::ceil(number);
  bool isEquality = kind == Elementwise::Eq || kind == Elementwise::Ne;
  if (whole < INT32_MIN || whole > INT32_MAX || (isEquality && whole != number)) {
    bool holds = isEquality ? kind == Elementwise::Ne : leads == (number < 0);
    return {Tensor{tape.builder().boolConstant(holds, vt::shapeOf(integers.as<Tensor>()->value))}};
  }
  Value bound{static_cast<int64_t>(whole)};
  return elementwise(tape, kind, {leads ? bound : left, leads ? right : bound}, DType::I32, name);
}

Value applyToTensors(Interpreter &interpreter, BinaryOp op, const Value &left, const Value &right) {
  Tape &tape = interpreter.tape();
  std::string_view name = lang::spelling(op);
  auto apply = [&](Elementwise kind, DType least = DType::I32) {
    return elementwise(tape, kind, {left, right}, least, name);
  };
  switch (op) {
  case BinaryOp::Add:
    return apply(Elementwise::Add);
  case BinaryOp::Subtract:
    return apply(Elementwise::Sub);
  case BinaryOp::Multiply:
    return apply(Elementwise::Mul);
  case BinaryOp::Divide:
    return apply(Elementwise::Div, DType::F32);
  case BinaryOp::Modulo:
    return interpreter.callLibrary("_remainder", {left, right});
  case BinaryOp::Power:
    return raiseTensor(interpreter, left, right);
  case BinaryOp::MatMul:
    return matmul(interpreter, left, right);
  case BinaryOp::Less:
    return compareTensors(tape, Elementwise::Lt, left, right, name);
  case BinaryOp::LessEqual:
    return compareTensors(tape, Elementwise::Le, left, right, name);
  case BinaryOp::Greater:
    return compareTensors(tape, Elementwise::Lt, right, left, name);
  case BinaryOp::GreaterEqual:
    return compareTensors(tape, Elementwise::Le, right, left, name);
  case BinaryOp::Equal:
    return compareTensors(tape, Elementwise::Eq, left, right, name);
  case BinaryOp::NotEqual:
    return compareTensors(tape, Elementwise::Ne, left, right, name);
  case BinaryOp::And:
    return apply(Elementwise::And, DType::Bool);
  case BinaryOp::Or:
    return apply(Elementwise::Or, DType::Bool);
  }
  llvm_unreachable("every operator is handled");
}

Value concatenate(Interpreter &interpreter, const Value &left, const Value &right) {
  if (both<TextPtr>(left, right)) {
    std::string text = **left.as<TextPtr>() + **right.as<TextPtr>();
    interpreter.spendOnText(text);
    return makeText(std::move(text));
  }
  if (!both<ListPtr>(left, right))
    throw mismatch(BinaryOp::Add, left, right);
  std::vector<Value> items = (*left.as<ListPtr>())->items;
  llvm::append_range(items, (*right.as<ListPtr>())->items);
  interpreter.spend(std::ssize(items));
  return makeList(std::move(items));
}

double applyMathToFloats(Elementwise kind, llvm::ArrayRef<double> x) {
  switch (kind) {
  case Elementwise::Abs:
    return std::abs(x[0]);
  case Elementwise::Floor:
    return std::floor(x[0]);
  case Elementwise::Sqrt:
    return std::sqrt(x[0]);
  case Elementwise::Max:
    return std::max(x[0], x[1]);
  case Elementwise::Min:
    return std::min(x[0], x[1]);
  case Elementwise::Fma:
    return std::fma(x[0], x[1], x[2]);
  case Elementwise::StopGradient:
    return x[0];
  default:
    return foldAsGraph(kind, x);
  }
}

/// Applies a function that maps integers to integers. Gives nothing for any other function.
std::optional<Value> applyMathToIntegers(Tape &tape, Elementwise kind, llvm::ArrayRef<Value> x,
                                         std::string_view name) {
  if (kind == Elementwise::Floor || kind == Elementwise::StopGradient)
    return x[0];
  if (kind == Elementwise::Abs)
    return applyMath(tape, Elementwise::Max, {x[0], applyUnary(tape, lang::UnaryOp::Negate, x[0])},
                     name);
  if (kind == Elementwise::Fma && anyTensor(x)) {
    Value product = elementwise(tape, Elementwise::Mul, x.drop_back(), DType::I32, name);
    return elementwise(tape, Elementwise::Add, {product, x.back()}, DType::I32, name);
  }
  if (kind != Elementwise::Max && kind != Elementwise::Min)
    return std::nullopt;
  if (anyTensor(x))
    return elementwise(tape, kind, x, DType::I32, name);
  bool firstIsLess = toInteger(x[0], "an operand") < toInteger(x[1], "an operand");
  return x[firstIsLess == (kind == Elementwise::Max) ? 1 : 0];
}

} // namespace

Value applyUnary(Tape &tape, lang::UnaryOp op, const Value &operand) {
  if (op == lang::UnaryOp::Not) {
    if (operand.is<Tensor>())
      return elementwise(tape, Elementwise::Xor, {operand, Value{true}}, DType::Bool, "not");
    return {!toBool(operand, "the operand of `not`")};
  }
  if (const auto *integer = operand.as<int64_t>())
    return checked(llvm::checkedSub<int64_t>(0, *integer), "-");
  if (!operand.is<Tensor>())
    return {-toNumber(operand, "the operand of `-`")};
  if (dtypeOf(operand, "-") == DType::F32)
    return elementwise(tape, Elementwise::Neg, operand, DType::F32, "-");
  return elementwise(tape, Elementwise::Sub, {Value{int64_t{0}}, operand}, DType::I32, "-");
}

Value applyBinary(Interpreter &interpreter, BinaryOp op, const Value &left, const Value &right) {
  bool isEquality = op == BinaryOp::Equal || op == BinaryOp::NotEqual;
  bool asksForNone = isEquality && (left.is<None>() || right.is<None>());
  if ((left.is<Tensor>() || right.is<Tensor>() || op == BinaryOp::MatMul) && !asksForNone)
    return applyToTensors(interpreter, op, left, right);
  if (isEquality)
    return {equal(interpreter, left, right) == (op == BinaryOp::Equal)};
  if (op == BinaryOp::And || op == BinaryOp::Or) {
    if (!both<bool>(left, right))
      throw mismatch(op, left, right);
    return *left.as<bool>() == (op == BinaryOp::Or) ? left : right;
  }
  if (both<int64_t>(left, right))
    if (auto result = applyToIntegers(op, *left.as<int64_t>(), *right.as<int64_t>()))
      return *result;
  if (left.isNumber() && right.isNumber())
    return applyToFloats(op, toNumber(left, "an operand"), toNumber(right, "an operand"));
  if (op == BinaryOp::Add)
    return concatenate(interpreter, left, right);
  throw mismatch(op, left, right);
}

Value applyMath(Tape &tape, Elementwise kind, llvm::ArrayRef<Value> operands,
                std::string_view name) {
  if (llvm::all_of(operands, [&](const Value &x) { return dtypeOf(x, name) != DType::F32; }))
    if (std::optional<Value> result = applyMathToIntegers(tape, kind, operands, name))
      return *result;
  if (anyTensor(operands))
    return elementwise(tape, kind, operands, DType::F32, name);
  auto numbers = llvm::map_to_vector(operands, [&](const Value &operand) {
    return toNumber(operand, fmt::format("the argument of `{}`", name));
  });
  return checked(applyMathToFloats(kind, numbers), numbers, name);
}

} // namespace voltaic::frontend
