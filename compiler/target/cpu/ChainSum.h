// The innermost loops of a tiled reduction, which sum one chain of one microtile in registers.
#pragma once

#include "compiler/target/cpu/Prefetcher.h"

namespace voltaic::cpu {

/// Adds the terms of the microtile's chain to `sums`, which lie row by row.
Values sumChain(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro, Values sums);

/// For an int8 product, the results of the microtile's chain, row by row.
Values multiplyBlocks(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro);

} // namespace voltaic::cpu
