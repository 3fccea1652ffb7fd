// Reads the `--sweep` flags.
#pragma once

#include "compiler/driver/Sweep.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {

/// Makes every combination of the `NAME=A,B,C` flags, with the last changing fastest. A comma
/// inside brackets or quotes is part of its value. Throws `rt::UsageError`.
Sweep parseSweep(const Flags &flags);

} // namespace voltaic::cli
