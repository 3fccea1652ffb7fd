// Runs kernels whose results are known. Each function needs a current context, and throws a
// `WrongAnswer` that names the kernel if the GPU gives other bits or fails.
#pragma once

#include "runtime/backends/cuda/Resources.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::schema {
struct KnownAnswersT;
}

namespace voltaic::rt::cuda {

class WrongAnswer : public GpuError {
public:
  using GpuError::GpuError;
};

/// Entry number `entry` of the known-answer program, whose kernels are in `module`.
void tryEntry(const schema::KnownAnswersT &known, size_t entry, Module &module, Context &context);

/// The two kernels of every module that move batches in and results out.
void tryFeedKernels(Module &module, Context &context);

/// For a library that carries no known answers. Its own code for the CPU gives them, on made-up
/// inputs: for initialising, for a training step, for evaluating and for inferring.
void tryAgainstCpu(const Artifact &artifact);

} // namespace voltaic::rt::cuda
