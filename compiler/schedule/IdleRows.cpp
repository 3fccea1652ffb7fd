// Proves by abstract interpretation that an update leaves a table's idle rows as they are.
//
// Each tensor gets an enclosure of its elements, and perhaps the state whose bits it has. With
// plain SGD, for example, the gradient is +0, the negated rate is assumed to be finite and
// negative, so their product is -0, and adding -0 changes no value.
#include "compiler/ir/Scan.h"
#include "compiler/math/Composites.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/TableUpdate.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using reference::Enclosure;
using reference::matchSplat;
using reference::Scalar;
using Assumptions = decltype(IdleProof::assumptions);

constexpr float kSmallestNormal = std::numeric_limits<float>::min();
constexpr float kLargestFinite = std::numeric_limits<float>::max();

struct Fact {
  Enclosure values;
  /// The state whose bits the tensor has, if there is one.
  Value equals = {};
  /// Whether no element is subnormal or -0.
  bool isFlushed = false;
};

Fact factOfConstant(Scalar value) {
  return {Enclosure(value), {}, value.bits == 0 || std::isnormal(value.asFloat())};
}

bool isZero(const Enclosure &values) {
  return values.element == vt::DType::F32 ? Enclosure(-0.0F, 0.0F).contains(values)
                                          : values.only() == Scalar(0);
}

/// Whether `op` is `where(abs(x) < 2 ** -126, 0, x)`, as which optimizer state is stored.
bool flushesSubnormals(vt::SelectOp op) {
  auto test = op.getMask().getDefiningOp<vt::LtOp>();
  auto size = test ? test.getLhs().getDefiningOp<vt::AbsOp>() : nullptr;
  return size && size.getInput() == op.getOther() && matchSplat(op.getChosen()) == Scalar(0.0F) &&
         matchSplat(test.getRhs()) == Scalar(kSmallestNormal);
}

/// The facts about an update's tensors, given those about its gradients, states and scalars.
class Facts {
public:
  Facts(const TableUpdate &update, const Enclosure &gradient, DenseMap<Value, Fact> states,
        const Assumptions &assumptions)
      : facts(std::move(states)) {
    for (Value tensor : update.tensors) {
      Operation *op = tensor.getDefiningOp();
      Fact fact{Enclosure::everything(vt::dtypeOf(tensor))};
      if (std::optional<Scalar> splat = matchSplat(tensor))
        fact = factOfConstant(*splat);
      else if (const auto *assumed = assumptions.find(repeatedScalarOf(tensor));
               assumed != assumptions.end())
        fact.values = assumed->second;
      else if (isa_and_present<vt::ScatterAddOp>(op))
        fact.values = gradient;
      else if (op && !repeatedScalarOf(tensor))
        fact = derive(op);
      facts.try_emplace(tensor, fact);
    }
  }

  const Fact &at(Value tensor) const { return facts.at(tensor); }

  /// Whether some state would keep its bits but for the sign of a zero that is added to it.
  bool addsPositiveZero = false;

private:
  Fact derive(Operation *op) {
    const Fact &first = at(op->getOperand(0));
    if (isa<vt::ReduceOp>(op))
      return {encloseReduction(first.values)};
    auto each = dyn_cast<vt::ElementwiseOp>(op);
    if (!each)
      return {first.values, {}, first.isFlushed};
    if (const Fact *unchanged = findUnchanged(each))
      return *unchanged;
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return at(x).values; });
    const bool isSquare = operands.size() > 1 && op->getOperand(0) == op->getOperand(1);
    Fact fact{enclose(each.getKind(), operands, vt::dtypeOf(op->getResult(0)), isSquare)};
    if (auto choice = dyn_cast<vt::SelectOp>(op)) {
      const Fact &chosen = at(choice.getChosen()), &other = at(choice.getOther());
      fact.isFlushed = flushesSubnormals(choice) || (chosen.isFlushed && other.isFlushed);
      if (chosen.equals == other.equals)
        fact.equals = chosen.equals;
    }
    return fact;
  }

  static Enclosure encloseReduction(Enclosure terms) {
    const bool mayBeNan = std::exchange(terms.mayBeNan, false);
    const float infinity = std::numeric_limits<float>::infinity();
    if (!Enclosure(-0.0F, infinity).contains(terms))
      return Enclosure::everything(vt::DType::F32);
    Enclosure total(0.0F, isZero(terms) ? 0.0F : infinity);
    total.mayBeNan = mayBeNan;
    return total;
  }

  /// The operand that has the bits of a state, if `op` only hands it on.
  const Fact *findUnchanged(vt::ElementwiseOp op) {
    using enum vt::Elementwise;
    auto x = [&](unsigned operand) -> const Fact & { return at(op->getOperand(operand)); };
    auto plus = [&](const Fact &kept, const Enclosure &added) -> const Fact * {
      if (!kept.equals || !isZero(added))
        return nullptr;
      const bool keepsSign = added.element != vt::DType::F32 || !added.contains(0.0F) ||
                             kept.isFlushed || !kept.values.contains(-0.0F);
      addsPositiveZero |= !keepsSign;
      return keepsSign ? &kept : nullptr;
    };
    auto times = [&](const Fact &kept, const Fact &factor) {
      return kept.equals && factor.values.only() == Scalar(1.0F) ? &kept : nullptr;
    };
    auto either = [](const Fact *a, const Fact *b) { return a ? a : b; };
    const vt::DType type = vt::dtypeOf(op->getResult(0));
    switch (op.getKind()) {
    case Add:
      return either(plus(x(0), x(1).values), plus(x(1), x(0).values));
    case Sub:
      return plus(x(0), type == vt::DType::F32 ? reference::enclose(Neg, x(1).values, type)
                                               : x(1).values);
    case Mul:
      return either(times(x(0), x(1)), times(x(1), x(0)));
    case Div:
      return times(x(0), x(1));
    case Fma: {
      if (const Fact *kept = either(times(x(0), x(1)), times(x(1), x(0))))
        return plus(*kept, x(2).values);
      // A product that merely rounds to zero is added unrounded.
      if (!isZero(x(0).values) && !isZero(x(1).values))
        return nullptr;
      const bool isSquare = op->getOperand(0) == op->getOperand(1);
      return plus(x(2), reference::enclose(Mul, {x(0).values, x(1).values}, type, isSquare));
    }
    case Select: {
      const Fact *taken = nullptr;
      if (std::optional<Scalar> mask = x(0).values.only())
        taken = &x(mask->bits != 0 ? 1 : 2);
      else if (x(2).isFlushed && flushesSubnormals(cast<vt::SelectOp>(*op)))
        taken = &x(2);
      return taken && taken->equals ? taken : nullptr;
    }
    default:
      return nullptr;
    }
  }

  DenseMap<Value, Fact> facts;
};

/// Finds what holds of each state in every step. A weight may be loaded, and so is merely finite.
/// Optimizer state starts from its constant, which is widened until no step leads outside.
DenseMap<Value, Fact> findInvariants(const TableUpdate &update) {
  auto module = update.scatters.front()->getParentOfType<ModuleOp>();
  DenseMap<Attribute, Attribute> initials;
  for (vt::StateOp state : module.getOps<vt::StateOp>())
    initials[state.getNameAttr()] = state->getDiscardableAttr(vt::kInitialAttr);

  DenseMap<Value, Fact> states;
  for (Value old : update.results.keys()) {
    Fact fact{Enclosure::everything(vt::dtypeOf(old)).finitePart()};
    if (auto initial = cast_if_present<FloatAttr>(initials[stateOf(cast<BlockArgument>(old))]))
      fact = factOfConstant(initial.getValue().convertToFloat());
    fact.equals = old;
    states.try_emplace(old, fact);
  }
  for (bool hasGrown = true; std::exchange(hasGrown, false);) {
    const Facts facts(update, Enclosure::everything(vt::DType::F32), states, {});
    for (auto [old, returned] : update.results) {
      Fact &held = states.find(old)->second;
      const Fact &next = facts.at(returned->get());
      if (held.isFlushed && !next.isFlushed) {
        held.isFlushed = false;
        hasGrown = true;
      }
      // An interval that grows takes in all values up to the next of these, so that this ends.
      for (Scalar corner : next.values.finitePart().corners())
        if (!held.values.contains(corner)) {
          Enclosure upwards = held.values;
          upwards.add(kLargestFinite);
          held.values.add(upwards.contains(corner)         ? kLargestFinite
                          : std::signbit(corner.asFloat()) ? -kLargestFinite
                                                           : 0.0F);
          held.values.add(corner);
          hasGrown = true;
        }
    }
  }
  return states;
}

/// The sign bit of a scalar in an ordinary step. A wrong guess would only cost time.
bool isUsuallyNegative(Value scalar) {
  DenseMap<Value, Scalar> values;
  auto valueOf = [&](Value x) {
    auto argument = dyn_cast<BlockArgument>(x);
    const bool isLength = argument && vt::hasRole(argument, schema::Role::TotalSteps);
    const double usual = isLength ? 1e6 : vt::dtypeOf(x) == vt::DType::Bool ? 0 : 1;
    return values.lookup_or(x, matchSplat(x).value_or(Scalar(usual, vt::dtypeOf(x))));
  };
  auto isGiven = [](Value x) { return !x.getDefiningOp<vt::ElementwiseOp>(); };
  for (Operation *op : vt::findProducers(scalar, isGiven))
    values.try_emplace(op->getResult(0),
                       reference::applyElementwise(cast<vt::ElementwiseOp>(op).getKind(),
                                                   llvm::map_to_vector(op->getOperands(), valueOf),
                                                   vt::dtypeOf(op->getResult(0))));
  return std::signbit(valueOf(scalar).asFloat());
}

/// A sweep computes idle rows elementwise, and a sum takes one term for all of them. So whatever is
/// reduced must be zero or NaN, and the same in all idle rows, and only a state with one element in
/// each row may change its shape.
std::string findShapeObstacle(const TableUpdate &update, const Facts &unassumed) {
  enum Variation : uint8_t { kUniform, kByRow, kByElement };
  DenseMap<Value, Variation> variations;
  auto check = [&](Operation *op) -> std::string {
    Value input = op->getOperand(0);
    if (!isa<vt::ReduceOp>(op))
      return isa<vt::BroadcastOp, vt::ReshapeOp>(op) && variations.lookup(input) == kByElement
                 ? vt::Cause{op->getLoc(), "changes the shape of the rows"}.describe()
                 : "";
    Enclosure terms = unassumed.at(input).values;
    terms.mayBeNan = false;
    return vt::isReduction(op, vt::Reduction::Any) ||
                   (variations.lookup(input) == kUniform && isZero(terms))
               ? ""
               : vt::Cause{op->getLoc(), "sums more than the gradient"}.describe();
  };
  for (Value tensor : update.tensors) {
    Operation *op = tensor.getDefiningOp();
    if (!op) {
      variations[tensor] = vt::typeOf(tensor).getNumElements() > update.rows ? kByElement : kByRow;
    } else if (!isa<vt::ScatterAddOp, vt::ConstantOp>(op)) {
      for (Value operand : op->getOperands())
        variations[tensor] = std::max(variations.lookup(tensor), variations.lookup(operand));
      if (std::string obstacle = check(op); !obstacle.empty())
        return obstacle;
    }
  }
  for (vt::ReduceOp total : update.totals)
    if (std::string obstacle = check(total); !obstacle.empty())
      return obstacle;
  return {};
}

std::string findChange(const TableUpdate &update, const Facts &facts) {
  for (auto [old, returned] : update.results)
    if (facts.at(returned->get()).equals != old)
      return facts.addsPositiveZero
                 ? "the optimizer may add +0 to a row without a gradient, which changes a weight "
                   "of -0; multiply by `-lr` last"
                 : fmt::format("the optimizer may change `{}` in a row without a gradient",
                               stateOf(*returned).str());
  for (vt::ReduceOp total : update.totals)
    if (total.getKind() == vt::Reduction::Any && facts.at(total.getInput()).values.contains(true))
      return "a row without a gradient may fail a check";
  return {};
}

} // namespace

IdleProof proveIdleRowsStay(const TableUpdate &update) {
  const DenseMap<Value, Fact> invariants = findInvariants(update);
  IdleProof proof;
  auto attempt = [&](const Assumptions &assumptions) {
    return findChange(update, Facts(update, Enclosure(0.0F), invariants, assumptions));
  };
  for (Value tensor : update.tensors)
    if (Value scalar = repeatedScalarOf(tensor); scalar && vt::elementOf(scalar).isF32()) {
      const float sign = isUsuallyNegative(scalar) ? -1 : 1;
      proof.assumptions.insert({scalar, Enclosure(sign * kSmallestNormal, sign * kLargestFinite)});
    }
  proof.obstacle = attempt(proof.assumptions);
  if (proof.obstacle.empty())
    proof.obstacle = findShapeObstacle(update, Facts(update, Enclosure(0.0F), invariants, {}));
  if (!proof.obstacle.empty())
    return proof;

  // The less is assumed, the fewer steps have to sweep the table.
  for (auto [scalar, normal] : Assumptions(proof.assumptions)) {
    Assumptions without = proof.assumptions, withZero = proof.assumptions;
    without.erase(scalar);
    withZero.find(scalar)->second.add(normal.contains(1.0F) ? 0.0F : -0.0F);
    if (attempt(without).empty())
      proof.assumptions = without;
    else if (attempt(withZero).empty())
      proof.assumptions = withZero;
  }
  return proof;
}

} // namespace voltaic::schedule
