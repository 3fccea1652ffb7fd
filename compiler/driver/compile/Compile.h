// Compiles a program, through the cache, into an artifact that this process can run.
#pragma once

#include "compiler/driver/compile/Tune.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::driver {

/// Returns the cache key of a library, which changes with anything that would change its bytes.
std::string libraryKey(const LoweredProgram &lowered, const pipeline::Options &options);

/// Compiles again under a memory budget if the first plan does not fit in the GPU's free memory.
rt::Artifact compileToRun(const LoweredProgram &lowered, const TargetOptions &options = {},
                          const Placement &placement = {}, const Log &log = {.quiet = true});

/// Runs the graph passes to describe a program, without generating code.
schema::ManifestT manifestOf(const LoweredProgram &lowered);
/// As `manifestOf`, with the plan for the default GPU unless the program's `device` is the CPU.
schema::ManifestT manifestForDeviceOf(const LoweredProgram &lowered);

} // namespace voltaic::driver
