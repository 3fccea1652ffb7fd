// Copies a tensor of the state a block at a time, so that no second copy of it need exist.
#pragma once

#include "runtime/exec/Executor.h"

namespace voltaic::rt {

/// Is given each block in turn, in row-major order. A block is valid only during the call.
using BlockVisitor = std::function<void(std::span<uint32_t>)>;

/// `position` is the tensor's in `manifest().state`. On a GPU the whole tensor is one block.
void exportBlocks(Executor &executor, size_t position, const BlockVisitor &take);
void importBlocks(Executor &executor, size_t position, const BlockVisitor &fill);

} // namespace voltaic::rt
