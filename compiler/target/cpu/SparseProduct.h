// The kernel of a contraction that skips a weight's blocks of zeros.
#pragma once

#include "compiler/target/cpu/Kernel.h"
#include "compiler/target/cpu/Symbols.h"

namespace voltaic::cpu {

/// Emits the work of a whole tile. The weight's blocks become globals of `symbols`.
void emitSparseProduct(Kernel &kernel, Symbols &symbols);

} // namespace voltaic::cpu
