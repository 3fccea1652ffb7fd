// Which device a program is compiled for.
#pragma once

#include "schema/manifest_generated.h"

#include <string>

namespace voltaic::driver {

/// How a program is to be compiled and run on this machine.
struct Placement {
  /// For the runtime. `Auto` stays where there is a GPU to try, as the plan may yet not fit it.
  schema::Device device = schema::Device::Cpu;
  /// For `pipeline::Options`.
  int cudaArchitecture = 0;
  /// If `auto` has taken the CPU: a line that says why.
  std::string choice;
};

/// The architecture to compile for, to run on this machine's GPU. Throws, saying why, if none will.
int nativeArchitecture();

/// Throws for `Cuda` unless there is an NVRTC that suits the GPU, and that gives the known answers.
Placement place(schema::Device wanted);

/// The compute capability that a value of `--cuda` names: `sm_89`, or `native` for this machine's.
int parseArchitecture(const std::string &name);

/// The GPU's free memory, less a margin, if the manifest's plan needs more than that. Else 0.
int64_t budgetIfShort(const schema::ManifestT &manifest);

} // namespace voltaic::driver
