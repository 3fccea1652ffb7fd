// `--check-numerics`: replays a step that has diverged on the reference interpreter.
#pragma once

#include "runtime/exec/Executor.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// An error at the operation where the step's NaN or infinity began. `executor` holds the state
/// before the step, and `step` its inputs.
lang::Diagnostic findNonFiniteOperation(const LoweredProgram &lowered, const lang::Sources &sources,
                                        rt::Executor &executor, const rt::Call &step);

} // namespace voltaic::driver
