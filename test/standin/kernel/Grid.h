// Runs one launch of a kernel.
#pragma once

#include "test/standin/kernel/Module.h"

namespace voltaic::standin {

/// The most that any card gives a block.
inline constexpr unsigned kLargestSharedBytes = 227 * 1024;

/// All but the first are faults that a test can plant.
enum class Arithmetic { Ieee, FlushesSubnormals, RoundsTowardZero };

struct Grid {
  unsigned blocks;
  unsigned threads;
  unsigned sharedBytes;
  Arithmetic arithmetic = Arithmetic::Ieee;
};

/// A `Failure` names the kernel, the block and the thread. So does a line after a sanitizer's
/// report, which ends the process.
void runGrid(Kernel &kernel, const Grid &grid, void *const *arguments);

} // namespace voltaic::standin
