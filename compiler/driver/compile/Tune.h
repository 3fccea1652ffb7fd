// Turns the user's choice of target into the pipeline's options, and tunes the kernels if asked.
#pragma once

#include "compiler/driver/compile/Placement.h"
#include "compiler/driver/support/Log.h"
#include "compiler/pipeline/Compile.h"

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

} // namespace voltaic::driver
