#include "tools/voltaic/Device.h"

#include "compiler/cuda/Nvrtc.h"
#include "runtime/cuda/Launches.h"
#include "runtime/cuda/Resources.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {
namespace {

/// The architecture to compile for, to run on this machine's GPU. Throws, saying why, if none will.
int nativeArchitecture() {
  const rt::cuda::Gpu gpu = rt::cuda::requireGpu();
  const int architecture = orThrow(cuda::architectureFor(static_cast<int>(gpu.architecture)));
  if (const int nvrtc = orThrow(cuda::nvrtcVersion()); nvrtc > gpu.driverVersion)
    rt::fail("NVRTC is of CUDA {}, but the NVIDIA driver supports only up to {}; update the "
             "driver, or run `tools/setup --cuda` for an NVRTC that suits it",
             rt::cuda::showCudaVersion(nvrtc), rt::cuda::showCudaVersion(gpu.driverVersion));
  return architecture;
}

} // namespace

Placement place(schema::Device wanted) {
  if (wanted == schema::Device::Cpu)
    return {};
  try {
    return {wanted, nativeArchitecture(), {}};
  } catch (const rt::Error &error) {
    if (wanted == schema::Device::Cuda)
      rt::fail("cannot use the GPU: {}", error.what());
    return {.choice = fmt::format("device auto chose the CPU, because {}", error.what())};
  }
}

int64_t budgetIfShort(const schema::ManifestT &manifest) {
  // To ask, the driver has to start a context, which takes longer than a small model may train.
  constexpr uint64_t kShareWorthAsking = 64;
  const uint64_t needed = rt::cuda::planBytes(manifest);
  rt::cuda::Gpu gpu = rt::cuda::requireGpu();
  if (needed * kShareWorthAsking < gpu.memoryBytes)
    return 0;
  // The kernels and their graphs take memory too. A round figure also finds the cached plan again.
  const uint64_t free = rt::cuda::Context(std::move(gpu)).freeBytes();
  const uint64_t grain = std::max<uint64_t>(std::bit_floor(free) / 16, 1);
  const uint64_t budget = std::max<uint64_t>((free - free / 16) / grain * grain, 1);
  return needed > budget ? static_cast<int64_t>(budget) : 0;
}

int parseArchitecture(const std::string &name) {
  if (name == "native")
    return place(schema::Device::Cuda).cudaArchitecture;
  constexpr std::string_view kPrefix = "sm_";
  const std::optional<int> number =
      name.starts_with(kPrefix) ? rt::parseNumber<int>(name.substr(kPrefix.size())) : std::nullopt;
  if (number.value_or(0) < cuda::kOldestArchitecture)
    rt::fail<rt::UsageError>("`--cuda` takes `native`, or an architecture from sm_{} on, such as "
                             "sm_{}; not `{}`",
                             cuda::kOldestArchitecture, artifact::kDefaultCudaArchitecture, name);
  return number.value_or(0);
}

} // namespace voltaic::driver
