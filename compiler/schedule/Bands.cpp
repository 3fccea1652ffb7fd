// Finds what a causal or sliding mask hides, by abstract interpretation of the groups far above the
// diagonal, and again far below it.
//
// A hidden term of attention is zero only if the values that it is multiplied by are finite. So the
// analysis assumes that every tensor it reads is moderate, and notes where a conclusion rests on
// that. Guards check just those tensors as the program runs.
#include "compiler/schedule/Regions.h"
#include "compiler/schedule/Storage.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Math/IR/Math.h>

#include <cmath>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// A moderate value is smaller than this, so a long sum of products of three cannot overflow. The
/// gradient of the scores is such a sum.
constexpr float kModerate = 0x1p32F;
/// This leaves room for the rounding errors that a bound ignores.
constexpr double kMaxBound = 0x1p120;
/// An f32 holds every integer up to this, and so does an i32.
constexpr double kMaxExactInteger = 0x1p24;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// What is known of a scalar at all hidden points. The sign of a zero is never known.
struct Fact {
  enum Kind { Unknown, Constant, Linear, Bounded };

  Kind kind = Unknown;
  /// The constant, the constant term of a linear function, or the bound on the magnitude.
  double value = 0;
  double perRow = 0;
  double perColumn = 0;
  SmallVector<Band::Assumption, 2> assumptions = {};
  /// The tensor of which this is an element, as it was loaded. A window or a lookup has none, since
  /// it may give a zero that no guard would see.
  Value tensor = {};

  static Fact constant(double value) { return std::isnan(value) ? Fact{} : Fact{Constant, value}; }
  bool is(double number) const { return kind == Constant && value == number; }
  bool isAffine() const { return kind == Constant || kind == Linear; }
  bool isInfinite() const { return kind == Constant && std::isinf(value); }

  Fact &&given(const Fact &other) && {
    for (const Band::Assumption &assumption : other.assumptions)
      if (!llvm::is_contained(assumptions, assumption))
        assumptions.push_back(assumption);
    return std::move(*this);
  }
};

class HiddenSide {
public:
  /// `side` is 1 for the points where the column is far beyond the row, and -1 for the opposite.
  HiddenSide(const CommonLoop &rows, const CommonLoop &columns, int side)
      : rows(rows), columns(columns), side(side) {}

  /// Returns whether the points from `distance` on contribute nothing to any result of `ops`.
  bool prove(ArrayRef<Operation *> ops) {
    SmallVector<Value> inner = innerTensorsOf(ops);
    for (Operation *op : ops) {
      auto isHidden = [&](Value tensor) { return hidden.contains(tensor); };
      if (columns.in(op) == vt::kNoLoop && llvm::none_of(op->getOperands(), isHidden))
        continue;
      auto group = dyn_cast<vt::GroupOp>(op);
      auto leavesPlane = [&](const vt::Access &access) {
        return isHidden(access.tensor) && !access.isPlain();
      };
      if (!group || rows.in(op) == vt::kNoLoop || llvm::any_of(group.getAccesses(), leavesPlane))
        return false;
      Plane plane{rows.in(op), columns.in(op)};
      int64_t parallel = std::ssize(group.getSizes());
      if (plane.row >= parallel || plane.column >= parallel) {
        if (!addsNothing(group, plane))
          return false;
        continue;
      }
      for (auto [result, fact] : llvm::zip_equal(group.getResults(), resultsOf(group, plane, 0))) {
        if (!llvm::is_contained(inner, result))
          return false;
        hidden[result] = fact;
      }
    }
    return distance < (side > 0 ? columns.size : rows.size);
  }

  /// The least value of `side * (column - row)` for which the proof holds.
  int64_t distance = std::numeric_limits<int32_t>::min();
  Fact conclusion;

private:
  /// The loops of one group that are the row and the column.
  struct Plane {
    int64_t row, column;
  };

  bool addsNothing(vt::GroupOp group, Plane plane) {
    int64_t parallel = std::ssize(group.getSizes());
    // The visible columns become the range of a sum's terms, which nothing else may bound.
    if (plane.column >= parallel &&
        (plane.row >= parallel || group.getSummed().size() > 1 || group.getLive()))
      return false;
    Fact term = termOf(group, plane, 0);
    conclusion = std::move(conclusion).given(term);
    return term.is(group.getKind() == vt::GroupKind::Max ? -kInfinity : 0);
  }

  Fact termOf(vt::GroupOp group, Plane plane, int depth) {
    SmallVector<Fact> terms;
    for (const vt::Access &access : group.getAccesses())
      if (access.role == vt::Access::Role::Term)
        terms.push_back(read(access, plane, depth));
    terms = evaluate(group.getPrologue(), terms, plane);
    return terms.size() == 2 ? multiply(terms[0], terms[1]) : terms[0];
  }

  SmallVector<Fact> resultsOf(vt::GroupOp group, Plane plane, int depth) {
    SmallVector<Fact> arguments;
    if (group.reduces()) {
      Fact term = termOf(group, plane, depth);
      arguments.push_back(bounded(boundOf(term) * group.getTermCount()).given(term));
    }
    for (const vt::Access &access : group.getAccesses())
      if (access.role == vt::Access::Role::Input)
        arguments.push_back(read(access, plane, depth));
    return evaluate(group.getEpilogue(), arguments, plane);
  }

  Fact read(const vt::Access &access, Plane plane, int depth) {
    constexpr int kMaxDepth = 4;
    if (auto known = hidden.find(access.tensor); known != hidden.end())
      return depth == 0 ? known->second : Fact{};
    // A mask, or the positions that it compares, may have been computed and stored earlier.
    auto map = access.tensor.getDefiningOp<vt::GroupOp>();
    if (map && !map.reduces() && access.isPlain() && depth < kMaxDepth &&
        !map.isFlag(access.tensor)) {
      unsigned number = cast<OpResult>(access.tensor).getResultNumber();
      ArrayRef<int64_t> loops = cast<DenseI64ArrayAttr>(map.getResultLoops()[number]);
      auto inMap = [&](int64_t loop) {
        return access.axisAlong(loop) < 0 ? vt::kNoLoop : loops[access.axisAlong(loop)];
      };
      Fact fact = resultsOf(map, {inMap(plane.row), inMap(plane.column)}, depth + 1)[number];
      if (fact.isAffine() && fact.assumptions.empty())
        return fact;
    }
    if (!vt::elementOf(access.tensor).isF32())
      return {};
    return {.kind = Fact::Bounded,
            .value = kModerate,
            .assumptions = {{access.tensor, false}},
            .tensor = access.isPlain() ? access.tensor : Value()};
  }

  SmallVector<Fact> evaluate(Region &region, ArrayRef<Fact> arguments, Plane plane) {
    DenseMap<Value, Fact> facts;
    for (auto [argument, fact] : llvm::zip_equal(region.getArguments(), arguments))
      facts[argument] = fact;
    auto operandsOf = [&](Operation &op) {
      return llvm::map_to_vector(op.getOperands(), [&](Value one) { return facts.lookup(one); });
    };
    for (Operation &op : region.front().without_terminator())
      facts[op.getResult(0)] = apply(&op, operandsOf(op), plane);
    return operandsOf(region.front().back());
  }

  Fact apply(Operation *op, ArrayRef<Fact> x, Plane plane) {
    return llvm::TypeSwitch<Operation *, Fact>(op)
        .Case([](arith::ConstantOp constant) {
          if (auto number = dyn_cast<FloatAttr>(constant.getValue()))
            return Fact::constant(number.getValueAsDouble());
          const APInt &bits = cast<IntegerAttr>(constant.getValue()).getValue();
          return Fact::constant(bits.roundToDouble(/*isSigned=*/bits.getBitWidth() > 1));
        })
        .Case([&](vt::IndexOp index) {
          int64_t loop = index.getLoopAttr().getInt();
          return loop == plane.row      ? Fact{Fact::Linear, 0, 1, 0}
                 : loop == plane.column ? Fact{Fact::Linear, 0, 0, 1}
                                        : Fact{};
        })
        .Case<arith::AddFOp>([&](auto) { return add(x[0], x[1]); })
        .Case<arith::SubFOp>([&](auto) { return add(x[0], negate(x[1])); })
        .Case<arith::MulFOp>([&](auto) { return multiply(x[0], x[1]); })
        .Case<arith::AddIOp>([&](auto) { return exact(add(exact(x[0]), exact(x[1]))); })
        .Case<arith::SubIOp>([&](auto) { return exact(add(exact(x[0]), negate(exact(x[1])))); })
        .Case<arith::MulIOp>([&](auto) { return exact(multiply(exact(x[0]), exact(x[1]))); })
        .Case<arith::SIToFPOp, arith::ExtUIOp>([&](auto) { return exact(x[0]); })
        .Case<arith::NegFOp>([&](auto) { return negate(x[0]); })
        .Case<arith::DivFOp>([&](auto) { return divide(x[0], x[1]); })
        .Case<math::FmaOp>([&](auto) {
          // Only a product that needs no rounding is the same as a separate multiplication.
          Fact product = multiply(x[0], x[1]);
          bool isExact = product.kind != Fact::Constant || x[0].is(0) || x[1].is(0) ||
                         x[0].isInfinite() || x[1].isInfinite();
          return isExact ? add(product, x[2]) : Fact{};
        })
        .Case<math::AbsFOp>([&](auto) {
          std::optional<int> sign = compare(x[0], Fact::constant(0));
          return !sign ? bounded(boundOf(x[0])).given(x[0]) : *sign < 0 ? negate(x[0]) : x[0];
        })
        .Case<arith::CmpFOp, arith::CmpIOp>(
            [&](auto test) { return decide(test.getPredicate(), x[0], x[1]); })
        .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(
            [&](auto) { return combine(op, x[0], x[1]); })
        .Case<arith::SelectOp>([&](auto) { return select(x[0], x[1], x[2]); })
        .Default(Fact{});
  }

  /// This is infinite if the value might be infinite or NaN.
  double boundOf(const Fact &x) const {
    return x.kind == Fact::Unknown ? kInfinity
                                   : std::abs(x.value) + std::abs(x.perRow) * rows.size +
                                         std::abs(x.perColumn) * columns.size;
  }

  static Fact bounded(double bound) {
    return bound == 0 ? Fact::constant(0) : bound < kMaxBound ? Fact{Fact::Bounded, bound} : Fact{};
  }

  /// Keeps what is an integer that neither an f32 nor an i32 would change.
  Fact exact(const Fact &x) const {
    return x.isAffine() && x.value == std::floor(x.value) && boundOf(x) < kMaxExactInteger ? x
                                                                                           : Fact{};
  }
  bool isExact(const Fact &x) const { return exact(x).isAffine(); }

  static Fact negate(Fact x) {
    if (x.isAffine())
      std::tie(x.value, x.perRow, x.perColumn) = std::tuple(-x.value, -x.perRow, -x.perColumn);
    return x;
  }

  Fact add(const Fact &a, const Fact &b) const {
    Fact sum = bounded(boundOf(a) + boundOf(b));
    if (a.kind == Fact::Constant && b.kind == Fact::Constant)
      sum = Fact::constant(static_cast<float>(a.value + b.value));
    else if ((a.isInfinite() && boundOf(b) < kMaxBound) ||
             (b.isInfinite() && boundOf(a) < kMaxBound))
      sum = Fact::constant(a.isInfinite() ? a.value : b.value);
    else if (isExact(a) && isExact(b) && sum.value < kMaxExactInteger)
      sum = {Fact::Linear, a.value + b.value, a.perRow + b.perRow, a.perColumn + b.perColumn};
    return std::move(sum).given(a).given(b);
  }

  Fact multiply(const Fact &a, const Fact &b) const {
    Fact product = bounded(boundOf(a) * boundOf(b));
    if (a.kind == Fact::Constant && b.kind == Fact::Constant)
      product = Fact::constant(static_cast<float>(a.value * b.value));
    else if (isExact(a) && isExact(b) && a.kind != b.kind && product.value < kMaxExactInteger)
      product = {Fact::Linear, a.value * b.value, a.perRow * b.value + b.perRow * a.value,
                 a.perColumn * b.value + b.perColumn * a.value};
    return std::move(product).given(a).given(b);
  }

  Fact divide(const Fact &a, const Fact &b) const {
    if (b.kind == Fact::Constant && b.value != 0)
      return (a.kind == Fact::Constant ? Fact::constant(static_cast<float>(a.value / b.value))
                                       : bounded(boundOf(a) / std::abs(b.value)))
          .given(a)
          .given(b);
    if (!b.tensor)
      return {};
    return bounded(boundOf(a) * kModerate).given(a).given({.assumptions = {{b.tensor, true}}});
  }

  /// The sign of `a - b`. If that depends on the diagonal, the proof moves out to where it is
  /// fixed.
  std::optional<int> compare(const Fact &a, const Fact &b) {
    if ((a.kind == Fact::Constant && b.kind == Fact::Constant) ||
        (a.isInfinite() && b.kind != Fact::Unknown) || (b.isInfinite() && a.kind != Fact::Unknown))
      return a.value > b.value ? 1 : a.value < b.value ? -1 : 0;
    double slope = side * (a.perColumn - b.perColumn);
    if (!a.isAffine() || !b.isAffine() || slope == 0 ||
        a.perRow - b.perRow != b.perColumn - a.perColumn)
      return std::nullopt;
    double crossing =
        std::clamp((b.value - a.value) / slope, -kMaxExactInteger, 2 * kMaxExactInteger);
    distance = std::max(distance, static_cast<int64_t>(std::floor(crossing)) + 1);
    return slope > 0 ? 1 : -1;
  }

  template <typename Test>
  Fact decide(Test test, const Fact &a, const Fact &b) {
    std::optional<int> sign = compare(a, b);
    if (!sign)
      return {};
    bool holds = false;
    if constexpr (std::is_same_v<Test, arith::CmpFPredicate>)
      holds = arith::applyCmpPredicate(test, APFloat(static_cast<float>(*sign)), APFloat(0.0F));
    else
      holds = arith::applyCmpPredicate(test, APInt(32, *sign, /*isSigned=*/true), APInt(32, 0));
    return Fact::constant(holds ? 1 : 0).given(a).given(b);
  }

  static Fact combine(Operation *op, const Fact &a, const Fact &b) {
    if (!op->getResult(0).getType().isInteger(1))
      return {};
    if (isa<arith::XOrIOp>(op))
      return a.kind == Fact::Constant && b.kind == Fact::Constant
                 ? Fact::constant(a.value != b.value ? 1 : 0).given(a).given(b)
                 : Fact{};
    double deciding = isa<arith::AndIOp>(op) ? 0 : 1;
    if (a.is(deciding) || b.is(deciding))
      return a.is(deciding) ? a : b;
    return a.kind == Fact::Constant ? Fact(b).given(a) : Fact{};
  }

  Fact select(const Fact &mask, const Fact &chosen, const Fact &other) const {
    if (mask.kind == Fact::Constant)
      return Fact(mask.is(0) ? other : chosen).given(mask);
    bool areEqual = chosen.kind == Fact::Constant && other.is(chosen.value);
    return (areEqual ? Fact::constant(chosen.value)
                     : bounded(std::max(boundOf(chosen), boundOf(other))))
        .given(chosen)
        .given(other);
  }

  const CommonLoop &rows;
  const CommonLoop &columns;
  int side;
  /// The tensors of the region that run along both loops.
  DenseMap<Value, Fact> hidden;
};

/// Builds a group that raises a flag if an element breaks the assumption. Its loops are the axes.
vt::GroupOp buildGuard(OpBuilder &builder, const Band::Assumption &assumption) {
  Value tensor = assumption.tensor;
  ImplicitLocOpBuilder b(tensor.getLoc(), builder);
  SmallVector<int64_t> sizes(vt::shapeOf(tensor));
  auto axes = llvm::to_vector<4>(llvm::seq(std::ssize(sizes)));
  if (sizes.empty())
    sizes.push_back(1);
  auto guard = vt::GroupOp::create(
      b, TypeRange(RankedTensorType::get({}, b.getI1Type())), vt::GroupKind::Map, sizes,
      ArrayRef<int64_t>(), ValueRange(), b.getArrayAttr({}), tensor, vt::getLoopsAttr(b, {axes}),
      Value(), vt::getLoopsAttr(b, {vt::Loops()}), storageOf(vt::typeOf(tensor)).innermostAxis,
      /*split_k_bytes=*/0, /*sparse=*/nullptr, /*dense_because=*/nullptr);
  Block *epilogue = b.createBlock(&guard.getEpilogue(), {}, {b.getF32Type()}, {b.getLoc()});
  Value size = math::AbsFOp::create(b, epilogue->getArgument(0));
  auto test = [&](arith::CmpFPredicate predicate, float limit) -> Value {
    return arith::CmpFOp::create(b, predicate, size,
                                 arith::ConstantOp::create(b, b.getF32FloatAttr(limit)));
  };
  Value breaks = test(arith::CmpFPredicate::OLT, kModerate);
  breaks = arith::XOrIOp::create(b, breaks, arith::ConstantOp::create(b, b.getBoolAttr(true)));
  if (assumption.isDivisor)
    breaks = arith::OrIOp::create(b, breaks, test(arith::CmpFPredicate::OLT, 1 / kModerate));
  vt::YieldOp::create(b, breaks);
  return guard;
}

} // namespace

std::optional<Band> findBand(ArrayRef<Operation *> ops, const CommonLoop &rows,
                             const CommonLoop &columns) {
  if (static_cast<double>(std::max(rows.size, columns.size)) > kMaxExactInteger)
    return std::nullopt;
  // A block's terms are rotated into each other, so none can be left out.
  if (llvm::any_of(groupsOf(ops), [](vt::GroupOp group) {
        return group.multipliesInt8() || group.getKind() == vt::GroupKind::Quantize;
      }))
    return std::nullopt;
  HiddenSide above(rows, columns, 1), below(rows, columns, -1);
  bool hidesAbove = above.prove(ops);
  bool hidesBelow = below.prove(ops);
  if (!hidesAbove && !hidesBelow)
    return std::nullopt;
  Fact both = Fact()
                  .given(hidesAbove ? above.conclusion : Fact())
                  .given(hidesBelow ? below.conclusion : Fact());
  return Band{hidesBelow ? 1 - below.distance : -rows.size,
              hidesAbove ? above.distance - 1 : columns.size, both.assumptions};
}

void addBand(vt::RegionOp region, const Band &band, int64_t rows, int64_t columns) {
  OpBuilder builder(region);
  region.setBandAttr(builder.getAttr<vt::BandAttr>(rows, columns, band.lowest, band.highest));
  Operation *outermost = region;
  while (vt::regionOf(outermost))
    outermost = vt::regionOf(outermost);
  for (const Band::Assumption &assumption : band.assumptions) {
    Operation *producer = assumption.tensor.getDefiningOp();
    bool isInRegion = producer && vt::regionOf(producer);
    builder.setInsertionPoint(isInRegion ? producer->getNextNode() : outermost);
    vt::GroupOp guard = buildGuard(builder, assumption);
    if (isInRegion)
      guard->setDiscardableAttr(vt::kAlongAttr,
                                builder.getDenseI64ArrayAttr(vt::axesAlong(assumption.tensor)));
    cast<vt::RegionYieldOp>(region.getBody().front().back())
        .getGuardsMutable()
        .append(guard.getResult(0));
  }
}

} // namespace voltaic::schedule
