// Facts about this machine's processor.
#pragma once

#include <string_view>

namespace voltaic::rt {

constexpr int kMaxThreads = 1024;

/// Whether the processor and the system support one of the manifest's `cpu_features`.
bool hasCpuFeature(std::string_view feature);

/// The logical processors that this process may run on.
int availableProcessors();

/// The physical cores among those, within the CPU quota of the process's container.
int defaultThreadCount();

/// Makes the calling thread round to nearest and keep subnormals.
void resetFloatingPointMode();

} // namespace voltaic::rt
