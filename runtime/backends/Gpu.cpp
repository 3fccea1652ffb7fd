#include "runtime/backends/Gpu.h"

#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "runtime/backends/cuda/Launches.h"

#include <dlfcn.h>

namespace voltaic::rt {

GpuInfo requireGpu() { return cuda::requireGpu(); }

std::optional<GpuInfo> findGpu() {
  try {
    return requireGpu();
  } catch (const DeviceError &) {
    return std::nullopt;
  }
}

uint64_t freeGpuBytes() { return cuda::Context(cuda::requireGpu()).freeBytes(); }

uint64_t gpuPlanBytes(const schema::ManifestT &manifest) { return cuda::planBytes(manifest); }

void checkKnownAnswers(std::string_view knownAnswers, bool useCache) {
  cuda::checkKnownAnswers(knownAnswers, useCache);
}

GpuDriverStatus examineGpuDriver() {
  if (!dlopen(cuda::kLibrary, RTLD_NOW | RTLD_LOCAL)) {
    const auto [fault, remedy] = cuda::explainMissingDriver().value_or(cuda::MissingDriver());
    return {0, fault, remedy};
  }
  try {
    return {cuda::driver().version};
  } catch (const DeviceError &error) {
    // A message that knows a remedy gives it after a semicolon.
    const std::string message = error.what();
    const size_t end = message.find("; ");
    return {0, message.substr(0, end),
            end == std::string::npos ? cuda::kInstallDriver : message.substr(end + 2)};
  }
}

} // namespace voltaic::rt
