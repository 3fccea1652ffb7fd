// Compiled programs, kept in the user's cache folder under a hash of all that went into them.
#pragma once

#include "runtime/core/Artifact.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Compiles the program, unless the cache holds a whole copy. `quiet` hides the progress line.
rt::Artifact compileCached(const LoweredProgram &lowered, const artifact::Options &options,
                           bool quiet);

} // namespace voltaic::driver
