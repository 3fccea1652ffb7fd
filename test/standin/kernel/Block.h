// Runs the threads of a block, one at a time, each until it must wait.
#pragma once

#include "test/standin/kernel/Module.h"
#include "test/standin/kernel/Order.h"

namespace voltaic::standin {

/// Runs the block that `standinCoordinates` names. A warp goes all the way to the next barrier
/// before another starts, and so does a lane unless a collective holds it: the most that threads
/// can drift apart on a GPU. A `Failure` speaks of the thread that `standinCoordinates` then names.
void runBlock(const Kernel &kernel, void *const *arguments, Order &order);

} // namespace voltaic::standin
