// A GPU is used only once it has given the CPU's bits for a program with every kind of kernel.
//
// A pass is remembered in the user's cache, for that card, driver, release and program. The
// program's PTX stands for the NVRTC that wrote it and for the architecture.
#pragma once

#include "runtime/exec/Artifact.h"

#include <string_view>

namespace voltaic::rt::cuda {

enum class EarlierPass { Counts, IsIgnored };

/// `knownAnswers` is as a manifest holds it. Throws a `GpuError` that names the kernel if
/// the card fails, and then forgets all the passes of that card and driver.
void requireTrust(std::string_view knownAnswers, EarlierPass earlier = EarlierPass::Counts);

/// The same with the program that `artifact` carries. Throws too if the card cannot run it.
void requireTrust(const Artifact &artifact);

} // namespace voltaic::rt::cuda
