// Compiles a program, through the cache, into an artifact that this process can run.
#pragma once

#include "compiler/driver/compile/Placement.h"
#include "compiler/pipeline/Compile.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::driver {

struct TargetOptions {
  /// Empty leaves the choice to the command.
  std::string cpuTarget = {};
  /// Overrides the script's `device`.
  std::optional<schema::Device> device = {};
  schema::Kernels kernels = schema::Kernels::Voltaic;
  /// Whether to time each kernel's tactics inside real training steps, and keep the fastest.
  bool tunes = false;
  /// The threads to run with and to tune for. 0 is the default number.
  int threads = 0;
};

/// The CPU target defaults to `native`. Tuned tactics come from the cache if it has them.
pipeline::Options pipelineOptions(const LoweredProgram &lowered, const TargetOptions &options,
                                  int cudaArchitecture, const Log &log);

/// Compiles through the cache. A terminal shows the progress meanwhile, and keeps nothing of it.
pipeline::Artifact compileLibrary(mlir::ModuleOp graph, const schema::ProgramT &program,
                                  pipeline::Options options, const Log &log);

/// Compiles again under a memory budget if the first plan does not fit in the GPU's free memory.
rt::Artifact compileToRun(const LoweredProgram &lowered, const TargetOptions &options = {},
                          const Placement &placement = {}, const Log &log = {.quiet = true});

/// Returns a manifest that lists only the state, which is all that weights are matched against.
schema::ManifestT manifestOf(const LoweredProgram &lowered);
/// Runs the graph passes to describe a program, without generating code. It includes the plan for
/// the default GPU unless the program's `device` is the CPU.
schema::ManifestT manifestForDeviceOf(const LoweredProgram &lowered);

} // namespace voltaic::driver
