// `ldmatrix` and `mma`, which spread small matrices over the lanes of a warp.
#pragma once

#include "test/standin/kernel/Abi.h"

#include <array>

namespace voltaic::standin {

using WarpFragments = std::array<Fragments *, kWarpSize>;

/// `ldmatrix.m8n8.x4.b16`. Each lane brings a row in `left`, and gets its words in `sums`.
void loadMatrices(const WarpFragments &lanes);

/// `mma.m16n8k32.row.col.s32.s8.s8.s32`.
void multiplyMatrices(const WarpFragments &lanes);

} // namespace voltaic::standin
