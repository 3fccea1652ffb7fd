// Finds which launches must wait for which, so that independent kernels can overlap.
#pragma once

#include "runtime/backends/cuda/Launches.h"

#include <span>

namespace voltaic::rt::cuda {

constexpr int kMaxLanes = 8;

/// For each launch, the earlier ones that it waits for. Any order that obeys these edges computes
/// what the launches compute one after another, and no edge follows from the others.
///
/// At most `lanes` launches are ever free to run side by side, so a launch has no more edges than
/// that. The time taken is linear in the number of launches.
std::vector<std::vector<uint32_t>> findDependencies(std::span<const Launch> launches, int lanes);

} // namespace voltaic::rt::cuda
