#pragma once

#include "compiler/target/cuda/GpuTarget.h"

namespace voltaic::testing {

/// Gives small graphs the plans of large ones: the largest tiles, vectors, and scans in pieces.
cuda::GpuTarget tinyGpu();

} // namespace voltaic::testing
