// A fault that a test has planted in the card, with `DEFECT` and `DEFECT_IN`.
#pragma once

#include "test/standin/driver/Memory.h"
#include "test/standin/kernel/Grid.h"

namespace voltaic::standin {

/// Runs the launch as a card with that fault would, if there is one for this kernel.
void runWithDefect(Kernel &kernel, Grid grid, void *const *arguments, const Memory &memory);

} // namespace voltaic::standin
