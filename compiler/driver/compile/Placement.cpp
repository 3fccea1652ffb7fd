#include "compiler/driver/compile/Placement.h"

#include "compiler/driver/compile/Cache.h"
#include "compiler/known_answers/KnownAnswers.h"
#include "compiler/pipeline/Compile.h"
#include "compiler/target/cuda/Nvrtc.h"
#include "runtime/backends/Gpu.h"
#include "runtime/support/Text.h"

namespace voltaic::driver {

schema::Device deviceOf(const LoweredProgram &lowered) {
  return lowered.program.training ? lowered.program.training->device : schema::Device::Cpu;
}

std::string_view cachedKnownAnswers(int architecture) {
  static std::map<int, std::string> programs;
  std::string &program = programs[architecture];
  if (program.empty())
    program = cached("known answers " + orThrow(pipeline::identifyNvrtc(architecture)),
                     [&] { return orThrow(pipeline::compileKnownAnswers(architecture)); });
  return program;
}

int nativeArchitecture() {
  const rt::GpuInfo gpu = rt::requireGpu();
  const int architecture = orThrow(cuda::architectureFor(static_cast<int>(gpu.architecture)));
  if (const int nvrtc = orThrow(cuda::nvrtcVersion()); nvrtc > gpu.driverVersion)
    rt::fail("NVRTC is of CUDA {}, but the NVIDIA driver supports only up to {}; update the "
             "driver, or run `tools/setup --cuda` for an NVRTC that suits it",
             rt::showCudaVersion(nvrtc), rt::showCudaVersion(gpu.driverVersion));
  return architecture;
}

Placement place(schema::Device wanted) {
  if (wanted == schema::Device::Cpu)
    return {};
  try {
    const int architecture = nativeArchitecture();
    // The runtime checks this too, but only once the script has got as far as the GPU.
    rt::checkKnownAnswers(cachedKnownAnswers(architecture));
    return {wanted, architecture, {}};
  } catch (const rt::Error &error) {
    if (wanted == schema::Device::Cuda)
      rt::fail("cannot use the GPU: {}", error.what());
    return {.choice = fmt::format("device auto chose the CPU, because {}", error.what())};
  }
}

int64_t budgetIfShort(const schema::ManifestT &manifest) {
  // Asking for the free memory starts a CUDA context, which may take longer than a small model
  // trains. So a plan that needs only a tiny fraction of the memory is assumed to fit.
  constexpr uint64_t kTinyFraction = 64;
  const uint64_t needed = rt::gpuPlanBytes(manifest);
  if (needed * kTinyFraction < rt::requireGpu().memoryBytes)
    return 0;
  // A margin is left for the kernels and their graphs. The budget is rounded, so that it stays
  // the same from run to run and finds the cached plan.
  const uint64_t free = rt::freeGpuBytes();
  const uint64_t grain = std::max<uint64_t>(std::bit_floor(free) / 16, 1);
  const uint64_t budget = std::max<uint64_t>((free - free / 16) / grain * grain, 1);
  return needed > budget ? static_cast<int64_t>(budget) : 0;
}

int parseArchitecture(const std::string &name) {
  if (name == "native") {
    try {
      return nativeArchitecture();
    } catch (const rt::Error &error) {
      rt::fail("cannot use the GPU: {}", error.what());
    }
  }
  constexpr std::string_view kPrefix = "sm_";
  const std::optional<int> number =
      name.starts_with(kPrefix) ? rt::parseNumber<int>(name.substr(kPrefix.size())) : std::nullopt;
  if (number.value_or(0) < cuda::kOldestArchitecture)
    rt::fail<rt::UsageError>("`--cuda` takes `native`, or an architecture from sm_{} on, such as "
                             "sm_{}; not `{}`",
                             cuda::kOldestArchitecture, pipeline::kDefaultCudaArchitecture, name);
  return number.value_or(0);
}

} // namespace voltaic::driver
