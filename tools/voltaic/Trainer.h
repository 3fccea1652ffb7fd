// `compile --exe`: a program that holds the runtime and one artifact.
#pragma once

#include "compiler/pipeline/Compile.h"

#include <filesystem>

namespace voltaic::driver {

/// Compiles `program` into the executable `output`. Refuses first what such a program cannot do.
void writeTrainer(mlir::ModuleOp graph, const schema::ProgramT &program,
                  const pipeline::Options &target, const std::filesystem::path &output);

} // namespace voltaic::driver
