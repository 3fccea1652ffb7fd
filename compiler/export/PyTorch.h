// Writes a model's inference as a PyTorch program.
#pragma once

#include "schema/manifest_generated.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

#include <array>

namespace voltaic::python {

/// `graph` is the front end's, and has `@infer`. `key` is the one that inference draws from.
llvm::Expected<std::string> exportToPyTorch(mlir::ModuleOp graph, const schema::ProgramT &program,
                                            std::array<uint32_t, 2> key);

} // namespace voltaic::python
