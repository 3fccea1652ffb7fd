// Chooses the device that a program is compiled for.
#pragma once

#include "compiler/driver/support/Common.h"
#include "compiler/frontend/Script.h"

namespace voltaic::driver {

using frontend::LoweredProgram;

/// How a program is to be compiled and run on this machine.
struct Placement {
  /// `Auto` stays `Auto` where there is a GPU to try, since the plan may not fit in its memory.
  schema::Device device = schema::Device::Cpu;
  /// The GPU architecture to compile for, or 0 for none.
  int cudaArchitecture = 0;
  /// If `auto` has chosen the CPU, this line says why.
  std::string choice;
};

/// Returns the `device` of the program's `train` statement, or the CPU if it has none.
schema::Device deviceOf(const LoweredProgram &lowered);

/// Throws for `Cuda` unless there is an NVRTC that suits the GPU, and that gives the known answers.
Placement place(schema::Device wanted);

/// Returns the architecture to compile for to use this machine's GPU, or throws why there is none.
int nativeArchitecture();

/// Returns the compute capability that `name` stands for: `sm_89`, or `native` for this machine's.
int parseArchitecture(const std::string &name);

/// Returns the known-answer program for that architecture, as this machine's NVRTC compiles it.
std::string_view cachedKnownAnswers(int architecture);

/// Returns the GPU's free memory, less a margin, if the plan needs more than that, and otherwise 0.
int64_t budgetIfShort(const schema::ManifestT &manifest);

} // namespace voltaic::driver
