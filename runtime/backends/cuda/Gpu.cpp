#include "runtime/backends/cuda/Gpu.h"

#include "runtime/backends/cuda/Driver.h"

#include <array>

namespace voltaic::rt::cuda {

double Gpu::peakGflops() const {
  const bool isNarrow = architecture == 60 || (architecture >= 70 && architecture <= 80);
  const int lanes = isNarrow ? 64 : 128;
  return 2e-6 * lanes * multiprocessors * clockKilohertz;
}

Gpu requireGpu() {
  constexpr std::string_view kAction = "describe itself";
  const Driver &api = driver();
  Gpu gpu;
  gpu.driverVersion = api.version;
  check(api.cuDeviceGet(&gpu.handle, 0), kAction);

  std::array<char, 256> name{};
  check(api.cuDeviceGetName(name.data(), name.size() - 1, gpu.handle), kAction);
  gpu.name = name.data();
  size_t bytes = 0;
  check(api.cuDeviceTotalMem(&bytes, gpu.handle), kAction);
  gpu.memoryBytes = bytes;

  const auto ask = [&](DeviceAttribute attribute) {
    int value = 0;
    check(api.cuDeviceGetAttribute(&value, attribute, gpu.handle), kAction);
    return value;
  };
  gpu.architecture =
      10 * ask(DeviceAttribute::CapabilityMajor) + ask(DeviceAttribute::CapabilityMinor);
  gpu.multiprocessors = ask(DeviceAttribute::Multiprocessors);
  gpu.clockKilohertz = ask(DeviceAttribute::ClockKilohertz);
  gpu.sharedBytes = ask(DeviceAttribute::MostSharedBytesOnRequest);
  return gpu;
}

GpuSearch findGpu() {
  try {
    return {requireGpu(), {}};
  } catch (const GpuError &error) {
    return {std::nullopt, error.what()};
  }
}

std::string showCudaVersion(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

} // namespace voltaic::rt::cuda
