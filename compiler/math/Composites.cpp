#include "compiler/math/Composites.h"

#include "compiler/math/Math.h"

#include <array>
#include <cmath>

namespace voltaic::reference {

using vt::Elementwise;

namespace {

bool cannotBeNan(Term x) {
  return x.element() != DType::F32 || (x.known() && !std::isnan(x.known()->asFloat()));
}

/// `max` if `greatest`, else `min`.
Term extreme(Term lhs, Term rhs, bool greatest) {
  auto [low, high] = greatest ? std::pair(rhs, lhs) : std::pair(lhs, rhs);
  if (cannotBeNan(rhs))
    return select(le(high, low), rhs, lhs);
  if (cannotBeNan(lhs))
    return select(lt(low, high), lhs, rhs);
  return select(lt(low, high) | ne(lhs, lhs), lhs, rhs);
}

std::array<Term, 2> threefry(Term key0, Term key1, Term count0, Term count1) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  std::array<Term, 3> keys{key0, key1, key0 ^ key1 ^ 0x1BD11BDA};
  Term x0 = count0 + key0;
  Term x1 = count1 + key1;
  for (int group = 1; group <= 5; ++group) {
    for (int rotation : kRotations[(group - 1) % 2]) {
      x0 = x0 + x1;
      Term upper = shl(x1, rotation);
      x1 = (upper | shr(x1, 32 - rotation)) ^ x0;
    }
    x0 = x0 + keys[group % 3];
    x1 = x1 + (keys[(group + 1) % 3] + group);
  }
  return {x0, x1};
}

} // namespace

Term expand(Elementwise kind, llvm::ArrayRef<Term> operands) {
  Term x = operands.front();
  switch (kind) {
  case Elementwise::Max:
  case Elementwise::Min:
    return extreme(x, operands[1], kind == Elementwise::Max);
  case Elementwise::GatedMul:
    return select(eq(x, 0.0F), 0.0F, x * operands[1]);
  case Elementwise::StopGradient:
  case Elementwise::WithGradientOf:
    return x;
  case Elementwise::Exp:
    return exp(x);
  case Elementwise::Expm1:
    return expm1(x);
  case Elementwise::Log:
    return log(x);
  case Elementwise::Log1p:
    return log1p(x);
  case Elementwise::Tanh:
    return tanh(x);
  case Elementwise::Erf:
    return erf(x);
  case Elementwise::Sin:
    return sin(x);
  case Elementwise::Cos:
    return cos(x);
  case Elementwise::Pow:
    return pow(x, operands[1]);
  case Elementwise::Threefry0:
  case Elementwise::Threefry1:
    return threefry(x, operands[1], operands[2], operands[3])[kind == Elementwise::Threefry1];
  default:
    llvm_unreachable("not a composite kind");
  }
}

Scalar applyElementwise(Elementwise kind, llvm::ArrayRef<Scalar> operands, DType convertTo) {
  if (vt::isBasic(kind))
    return applyBasic(kind, operands, convertTo);
  return *expand(kind, llvm::to_vector_of<Term, 4>(operands)).known();
}

} // namespace voltaic::reference
