#pragma once

#include "compiler/target/cuda/Card.h"

namespace voltaic::testing {

/// Gives small graphs the plans of large ones: the largest tiles, vectors, and scans in pieces.
cuda::Card tinyCard();

} // namespace voltaic::testing
