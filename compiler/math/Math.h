// Elementary functions made of basic operations, without branches or tables in memory.
// docs/numerics.md gives their error bounds and special values.
#pragma once

#include "compiler/math/Term.h"

namespace voltaic::reference {

Term exp(Term x);
Term expm1(Term x);
Term log(Term x);
Term log1p(Term x);
Term tanh(Term x);
Term erf(Term x);
Term pow(Term x, Term y);
Term sin(Term x);
Term cos(Term x);

/// Horner's rule, from the highest power down. All coefficients here are minimax fits of the
/// function's relative error, rounded to f32 from the lowest power up with the rest refitted.
inline Term polynomial(Term x, std::initializer_list<float> coefficients) {
  Term sum = *coefficients.begin();
  for (float coefficient : llvm::drop_begin(coefficients))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// Negates `x` where the i32 `sign` is negative.
inline Term flipSign(Term x, Term sign) {
  Term bit = sign & 0x80000000U;
  return bitcast(bitcast(x) ^ bit);
}

} // namespace voltaic::reference
