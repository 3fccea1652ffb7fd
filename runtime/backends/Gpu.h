// What a compiler asks about the GPU before there is an artifact to open. Failures throw a
// `DeviceError`.
#pragma once

#include "runtime/support/Shape.h"
#include "runtime/support/Text.h"

namespace voltaic::rt {

struct GpuInfo {
  std::string name;
  /// The compute capability, such as 89.
  unsigned architecture = 0;
  uint64_t memoryBytes = 0;
  /// The newest CUDA that the driver supports, such as 12040 for 12.4.
  int driverVersion = 0;
};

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
  bool isInstalled = false;
  /// The version is 0 unless the driver works.
  int version = 0;
  /// These are empty if the driver works, or if there is neither a driver nor a card.
  std::string fault = {}, remedy = {};
};
GpuDriverStatus examineGpuDriver();

} // namespace voltaic::rt
