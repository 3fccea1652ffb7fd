// Replays a step that has diverged on the reference interpreter, for `--check-numerics`.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "runtime/exec/Device.h"

namespace voltaic::driver {

/// Returns an error at the operation where the step's NaN or infinity began. `device` holds the
/// state before the step, and `step` its inputs.
lang::Diagnostic findNonFiniteOperation(const LoweredProgram &lowered, const CompilationUnit &unit,
                                        rt::Device &device, const rt::Call &step);

} // namespace voltaic::driver
