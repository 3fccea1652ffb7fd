// The notation in which composite kinds are defined. A formula over terms computes when its inputs
// are numbers and emits ops when they are tensors, so the interpreter, constant folding and
// compiled code cannot disagree.
#pragma once

#include "compiler/math/Scalar.h"

namespace voltaic::reference {

/// A known scalar, or a tensor of the graph that `builder` extends.
class Term {
public:
  template <std::convertible_to<Scalar> Number>
  Term(Number number) : scalar(number) {}
  /// A splat constant becomes a known scalar.
  Term(vt::GraphBuilder &builder, mlir::Value tensor);

  std::optional<Scalar> known() const { return tensor ? std::nullopt : std::optional(scalar); }
  DType element() const { return scalar.element; }
  mlir::Value materialize(vt::GraphBuilder &builder, llvm::ArrayRef<int64_t> shape) const;

  /// Applies a basic kind. `Convert` goes from i32 to f32, or back.
  static Term apply(vt::Elementwise kind, llvm::ArrayRef<Term> operands);

private:
  Scalar scalar;
  mlir::Value tensor;
  vt::GraphBuilder *builder = nullptr;
};

inline Term operator+(Term a, Term b) { return Term::apply(vt::Elementwise::Add, {a, b}); }
inline Term operator-(Term a, Term b) { return Term::apply(vt::Elementwise::Sub, {a, b}); }
inline Term operator*(Term a, Term b) { return Term::apply(vt::Elementwise::Mul, {a, b}); }
inline Term operator/(Term a, Term b) { return Term::apply(vt::Elementwise::Div, {a, b}); }
inline Term operator&(Term a, Term b) { return Term::apply(vt::Elementwise::And, {a, b}); }
inline Term operator|(Term a, Term b) { return Term::apply(vt::Elementwise::Or, {a, b}); }
inline Term operator^(Term a, Term b) { return Term::apply(vt::Elementwise::Xor, {a, b}); }
inline Term operator-(Term a) { return Term::apply(vt::Elementwise::Neg, a); }
inline Term shl(Term a, Term b) { return Term::apply(vt::Elementwise::Shl, {a, b}); }
inline Term shr(Term a, Term b) { return Term::apply(vt::Elementwise::Shr, {a, b}); }
inline Term sar(Term a, Term b) { return Term::apply(vt::Elementwise::Sar, {a, b}); }
inline Term eq(Term a, Term b) { return Term::apply(vt::Elementwise::Eq, {a, b}); }
inline Term ne(Term a, Term b) { return Term::apply(vt::Elementwise::Ne, {a, b}); }
inline Term lt(Term a, Term b) { return Term::apply(vt::Elementwise::Lt, {a, b}); }
inline Term le(Term a, Term b) { return Term::apply(vt::Elementwise::Le, {a, b}); }
inline Term fma(Term a, Term b, Term c) { return Term::apply(vt::Elementwise::Fma, {a, b, c}); }
inline Term sqrt(Term a) { return Term::apply(vt::Elementwise::Sqrt, a); }
inline Term abs(Term a) { return Term::apply(vt::Elementwise::Abs, a); }
inline Term floor(Term a) { return Term::apply(vt::Elementwise::Floor, a); }
inline Term convert(Term a) { return Term::apply(vt::Elementwise::Convert, a); }
inline Term bitcast(Term a) { return Term::apply(vt::Elementwise::Bitcast, a); }

inline Term select(Term mask, Term chosen, Term other) {
  if (auto known = mask.known())
    return known->bits ? chosen : other;
  return Term::apply(vt::Elementwise::Select, {mask, chosen, other});
}

} // namespace voltaic::reference
