// What a compiler asks about the GPU before there is an artifact to open. Failures throw a
// `DeviceError`.
#pragma once

#include "runtime/exec/Device.h"
#include "runtime/support/Text.h"

namespace voltaic::rt {

/// These describe the card without taking any of its memory.
GpuInfo requireGpu();
std::optional<GpuInfo> findGpu();
/// Starts a context on the card in order to ask, which is slow.
uint64_t freeGpuBytes();
/// The GPU memory that a manifest's state, arena, constants and ports take.
uint64_t gpuPlanBytes(const schema::ManifestT &manifest);

/// Throws unless the card gives the CPU's bits for a manifest's `known_answers`. With `useCache`,
/// an earlier pass on the same card and driver is enough.
void checkKnownAnswers(std::string_view knownAnswers, bool useCache = true);

struct GpuDriverStatus {
  /// The version is 0 unless the driver works.
  int version = 0;
  /// These are empty if the driver works, or if there is neither a driver nor a card.
  std::string fault = {}, remedy = {};
};
GpuDriverStatus examineGpuDriver();

} // namespace voltaic::rt
