// `bench --weights`.
#pragma once

#include "tools/voltaic/Commands.h"

namespace voltaic::driver {

/// Times the entry `predict` on one batch of made-up rows.
int benchInference(const Input &input, const BenchOptions &options);

} // namespace voltaic::driver
