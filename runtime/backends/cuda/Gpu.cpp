#include "runtime/backends/cuda/Gpu.h"

#include "runtime/backends/cuda/Driver.h"
#include "runtime/support/File.h"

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
  gpu.sharedBytes = ask(DeviceAttribute::MaxSharedBytesOnRequest);
  return gpu;
}

std::optional<MissingDriver> explainMissingDriver(const fs::path &root) {
  std::error_code absent;
  const auto has = [&](const char *file) { return fs::exists(root / file, absent); };

  // NVIDIA's kernel module makes these files. Without the module, only the PCI bus shows a card.
  bool hasCard = has("dev/nvidiactl") || has("proc/driver/nvidia");
  for (const fs::path &device : fs::directory_iterator(root / "sys/bus/pci/devices", absent))
    hasCard |= startsWith(device / "vendor", "0x10de") && startsWith(device / "class", "0x03");
  if (!hasCard)
    return std::nullopt;

  // Podman makes the first file and Docker the second. A Distrobox uses either.
  if (has("run/.containerenv") || has(".dockerenv"))
    return MissingDriver{"this container sees an NVIDIA card, but not its driver",
                         "create the Distrobox with `--nvidia` (or give Docker `--gpus all`), on a "
                         "host where `nvidia-smi` shows the card"};
  return MissingDriver{"this machine has an NVIDIA card, but not its driver", kInstallDriver};
}

} // namespace voltaic::rt::cuda
