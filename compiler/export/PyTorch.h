// Writes a model's inference as a PyTorch program.
#pragma once

#include "schema/manifest_generated.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::python {

/// Translates the `Infer` entry of a graph from the front end. Random draws in it use `key`.
llvm::Expected<std::string> exportToPyTorch(mlir::ModuleOp graph, const schema::ProgramT &program,
                                            std::array<uint32_t, 2> key);

} // namespace voltaic::python
