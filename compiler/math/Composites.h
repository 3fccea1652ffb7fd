// The definition of every elementwise kind that is not basic.
#pragma once

#include "compiler/math/Term.h"

namespace voltaic::reference {

/// Expresses a composite kind through the basic ones.
Term expand(vt::Elementwise kind, llvm::ArrayRef<Term> operands);

/// Applies any kind. `convertTo` matters to `Convert` only.
Scalar applyElementwise(vt::Elementwise kind, llvm::ArrayRef<Scalar> operands,
                        DType convertTo = DType::F32);

} // namespace voltaic::reference
