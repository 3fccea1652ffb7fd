// Arithmetic on compile-time numbers, with the bits that compiled code would give.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::vt {

/// Applies a kind whose operands and result are all f32, such as `Exp`, `Pow` or `Max`.
float foldElementwise(Elementwise kind, llvm::ArrayRef<float> operands);

} // namespace voltaic::vt
