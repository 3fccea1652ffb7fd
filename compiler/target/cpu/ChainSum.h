// The innermost loops of a tiled reduction, which sum one chain of one microtile in registers.
#pragma once

#include "compiler/target/cpu/Prefetcher.h"

namespace voltaic::cpu {

/// Adds the terms of the microtile's chain to `sums`, which lie row by row.
Values sumChain(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro, Values sums);

} // namespace voltaic::cpu
