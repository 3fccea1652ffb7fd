// A GPU is used only once it has given the CPU's bits for a program with every kind of kernel.
//
// A pass is remembered in the user's cache, for that card, driver, release and program. The
// program's PTX stands for the NVRTC that wrote it and for the architecture.
#pragma once

#include "runtime/backends/cuda/Resources.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::schema {
struct KnownAnswersT;
}

namespace voltaic::rt::cuda {

/// The GPU gave other bits than the CPU, or failed. The message names the kernel.
struct WrongAnswer : DeviceError {
  using DeviceError::DeviceError;
};

/// Runs a manifest's `known_answers`, unless `useCache` and the card has passed them before. A
/// failure throws, and forgets all earlier passes of that card and driver.
void checkKnownAnswers(std::string_view knownAnswers, bool useCache);
/// Does the same with the program that `artifact` carries. Throws too if the card cannot run it.
void checkKnownAnswers(const Artifact &artifact);

// The parts of the check. Each needs a current context, and throws a `WrongAnswer`.

/// Runs entry number `entry` of the known-answer program, whose kernels are in `module`.
void checkEntry(const schema::KnownAnswersT &known, size_t entry, Module &module, Context &context);
/// Runs the two kernels of every module that move batches in and results out.
void checkFeedKernels(Module &module, Context &context);
/// For a library that carries no known answers: compares its entries with its own CPU code.
void checkAgainstCpu(const Artifact &artifact);

} // namespace voltaic::rt::cuda
