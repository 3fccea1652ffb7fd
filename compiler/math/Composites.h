// The definition of every elementwise kind that is not basic.
#pragma once

#include "compiler/math/Term.h"

namespace voltaic::reference {

/// A composite kind in terms of the basic ones.
Term expand(vt::Elementwise kind, llvm::ArrayRef<Term> operands);

/// Applies any kind. `convertTo` matters to `Convert` only.
Scalar applyElementwise(vt::Elementwise kind, llvm::ArrayRef<Scalar> operands,
                        Element convertTo = Element::Float);

} // namespace voltaic::reference
