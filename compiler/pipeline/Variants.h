// Compiling for target descriptions that have no name on the command line.
#pragma once

#include "compiler/pipeline/Compile.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/Card.h"

namespace voltaic::pipeline {

/// `targets` share an architecture and have different names. The best comes first.
llvm::Expected<Artifact> compileVariants(mlir::ModuleOp graph, const schema::ProgramT &program,
                                         llvm::ArrayRef<schedule::Target> targets,
                                         const std::optional<cuda::Card> &card = {},
                                         schema::Kernels kernels = schema::Kernels::Voltaic,
                                         std::string_view knownAnswers = {});

} // namespace voltaic::pipeline
