// Compiled programs, kept in the user's cache folder under a hash of all that went into them.
#pragma once

#include "runtime/exec/Artifact.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// What `make` gave this build of the compiler for `subject`, which must name all that it depends
/// on.
std::string cached(const std::string &subject, llvm::function_ref<std::string()> make);

/// The known-answer program for that architecture, as this machine's NVRTC compiles it.
std::string_view cachedKnownAnswers(int architecture);

/// Compiles the program, unless the cache holds a whole copy. `quiet` hides the progress line.
rt::Artifact compileCached(const LoweredProgram &lowered, const pipeline::Options &options,
                           bool quiet);

} // namespace voltaic::driver
