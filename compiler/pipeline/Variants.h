// Compiles for any description of a processor, so that tests can try ones that no flag selects.
#pragma once

#include "compiler/pipeline/Compile.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/GpuTarget.h"

namespace voltaic::pipeline {

/// `targets` must have one architecture and distinct names. The runtime takes the first it can run.
llvm::Expected<Artifact> compileVariants(mlir::ModuleOp graph, const schema::ProgramT &program,
                                         llvm::ArrayRef<schedule::Target> targets,
                                         const std::optional<cuda::GpuTarget> &gpuTarget = {},
                                         schema::Kernels kernels = schema::Kernels::Voltaic,
                                         std::string_view knownAnswers = {});

} // namespace voltaic::pipeline
