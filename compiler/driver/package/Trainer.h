// Writes an executable that holds the runtime and one compiled model, for `compile --exe`.
#pragma once

#include "compiler/driver/support/Common.h"
#include "compiler/pipeline/Compile.h"

namespace voltaic::driver {

/// Compiles `program` into the executable `output`. It first refuses what needs a plugin.
void writeTrainer(mlir::ModuleOp graph, const schema::ProgramT &program,
                  const pipeline::Options &target, const fs::path &output);

} // namespace voltaic::driver
