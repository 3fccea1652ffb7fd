#include "compiler/frontend/Integers.h"

namespace voltaic::frontend {
namespace {

using vt::Elementwise;
using vt::Interval;
/// Absent for a tensor whose elements are unbounded or need not be whole.
using Bounds = std::optional<Interval>;

constexpr Interval kEveryInteger{INT32_MIN, INT32_MAX};

Interval hull(Interval a, Interval b) {
  return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
}

Interval times(Interval a, Interval b) {
  auto [lowest, highest] = std::minmax(
      {a.lowest * b.lowest, a.lowest * b.highest, a.highest * b.lowest, a.highest * b.highest});
  return {lowest, highest};
}

/// An interval analysis over a limited number of ops. It follows integers through f32 tensors too.
class BoundsSearch {
public:
  Bounds of(mlir::Value tensor) {
    mlir::Type element = vt::elementOf(tensor);
    if (element.isInteger(1))
      return Interval{0, 1};
    mlir::Operation *op = tensor.getDefiningOp();
    Bounds found = op && --opsLeft_ >= 0 ? ofResult(op) : std::nullopt;
    constexpr auto kExact = static_cast<int64_t>(kMaxExact);
    Interval held = element.isF32() ? Interval{-kExact, kExact} : kEveryInteger;
    if (found && held.lowest <= found->lowest && found->highest <= held.highest)
      return found;
    return element.isF32() ? Bounds() : kEveryInteger;
  }

private:
  Bounds ofResult(mlir::Operation *op) {
    if (auto constant = llvm::dyn_cast<vt::ConstantOp>(op))
      return ofConstant(llvm::cast<mlir::DenseElementsAttr>(constant.getValue()));
    if (auto iota = llvm::dyn_cast<vt::IotaOp>(op))
      return Interval{0, vt::shapeOf(iota)[iota.getAxis()] - 1};
    if (llvm::isa<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp, vt::BatchOp, vt::ConvertOp>(op))
      return of(op->getOperand(0));
    if (llvm::isa<vt::WindowOp, vt::SpreadOp, vt::GatherOp>(op)) {
      Bounds input = of(op->getOperand(0));
      return input ? hull(*input, {0, 0}) : input;
    }
    if (auto reduce = llvm::dyn_cast<vt::ReduceOp>(op))
      return ofReduction(reduce);
    if (!llvm::isa<vt::AddOp, vt::SubOp, vt::MulOp, vt::MaxOp, vt::MinOp, vt::SelectOp>(op))
      return std::nullopt;
    Bounds a = of(op->getOperand(op->getNumOperands() - 2));
    Bounds b = of(op->getOperands().back());
    return a && b ? combine(llvm::cast<vt::ElementwiseOp>(op).getKind(), *a, *b) : Bounds();
  }

  static Bounds ofConstant(mlir::DenseElementsAttr elements) {
    if (elements.getElementType().isF32())
      return std::nullopt;
    auto values = elements.getValues<int32_t>();
    Interval bounds{values[0], values[0]};
    if (!elements.isSplat())
      for (int32_t value : values)
        bounds = hull(bounds, {value, value});
    return bounds;
  }

  Bounds ofReduction(vt::ReduceOp op) {
    Bounds term = of(op.getInput());
    if (!term || op.getKind() == vt::Reduction::Max)
      return term;
    int64_t terms = vt::typeOf(op.getInput()).getNumElements() / vt::typeOf(op).getNumElements();
    return times(*term, {0, std::min<int64_t>(terms, INT32_MAX)});
  }

  static Interval combine(Elementwise kind, Interval a, Interval b) {
    switch (kind) {
    case Elementwise::Add:
      return {a.lowest + b.lowest, a.highest + b.highest};
    case Elementwise::Sub:
      return {a.lowest - b.highest, a.highest - b.lowest};
    case Elementwise::Mul:
      return times(a, b);
    case Elementwise::Max:
      return {std::max(a.lowest, b.lowest), std::max(a.highest, b.highest)};
    case Elementwise::Min:
      return {std::min(a.lowest, b.lowest), std::min(a.highest, b.highest)};
    default:
      return hull(a, b);
    }
  }

  int opsLeft_ = 256;
};

} // namespace

Interval boundsOf(mlir::Value integers) {
  return BoundsSearch().of(integers).value_or(kEveryInteger);
}

double magnitudeOf(mlir::Value integers) {
  auto [lowest, highest] = boundsOf(integers);
  return static_cast<double>(std::max(-lowest, highest));
}

mlir::Value hasWrapped(vt::GraphBuilder &b, mlir::Value result, mlir::Value estimate) {
  // Wrapping changes a result by a multiple of 2^32, which is far more than rounding does.
  mlir::Value miss = b.apply(Elementwise::Sub, {estimate, b.convert(result, b.getF32Type())});
  mlir::Value distance = b.apply(Elementwise::Abs, miss);
  return b.apply(Elementwise::Le, {b.floatConstant(0x1p31F), distance});
}

void stopOnOverflow(Interpreter &in, mlir::Value wrapped, std::string_view what) {
  stopWhere(in, wrapped, what, "does not fit i32; compute it from `float(x)`");
}

mlir::Value raiseIntegers(Interpreter &in, mlir::Value base, mlir::Value exponent) {
  vt::GraphBuilder &b = in.tape().builder();
  auto with = [&](Elementwise kind, mlir::Value x, int32_t number) {
    return b.apply(kind, {x, b.intConstant(number)});
  };
  auto [lowest, highest] = boundsOf(exponent);
  if (lowest < 0)
    stopWhere(in, with(Elementwise::Lt, exponent, 0), "a power of integers",
              "has a negative exponent; write the base as a float, as in `2.0 ** n`");
  // Only the bases -1, 0 and 1 fit i32 with a greater exponent, and for them its parity decides.
  constexpr int32_t kExponentCap = 32;
  if (highest > kExponentCap) {
    mlir::Value cut = with(Elementwise::Add, with(Elementwise::And, exponent, 1), kExponentCap);
    exponent = b.apply(Elementwise::Min, {exponent, cut});
  }
  auto raise = [&](mlir::Value square, mlir::Value one) {
    mlir::Value product = one;
    for (int32_t bit = 1; bit <= std::clamp<int64_t>(highest, 1, kExponentCap); bit *= 2) {
      mlir::Value isSet = with(Elementwise::Ne, with(Elementwise::And, exponent, bit), 0);
      mlir::Value factor = b.apply(Elementwise::Select, {isSet, square, one});
      product = b.apply(Elementwise::Mul, {product, factor});
      square = b.apply(Elementwise::Mul, {square, square});
    }
    return product;
  };
  mlir::Value result = raise(base, b.intConstant(1));
  mlir::Value floats = b.convert(base, b.getF32Type());
  mlir::Value estimate = raise(floats, b.floatConstant(1));
  stopOnOverflow(in, hasWrapped(b, result, estimate), "a power");
  return result;
}

} // namespace voltaic::frontend
