// Writes an executable that holds the runtime and one compiled model, for `compile --exe`.
#pragma once

#include "compiler/pipeline/Compile.h"

#include <filesystem>

namespace voltaic::driver {

/// Compiles `program` into the executable `output`. It first refuses what needs a plugin.
void writeTrainer(mlir::ModuleOp graph, const schema::ProgramT &program,
                  const pipeline::Options &target, const std::filesystem::path &output);

} // namespace voltaic::driver
