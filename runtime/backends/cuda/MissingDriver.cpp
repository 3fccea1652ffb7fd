#include "runtime/backends/cuda/MissingDriver.h"

#include "runtime/support/File.h"

namespace voltaic::rt::cuda {

std::optional<MissingDriver> explainMissingDriver(const std::filesystem::path &root) {
  namespace fs = std::filesystem;
  std::error_code absent;
  const auto has = [&](const char *file) { return fs::exists(root / file, absent); };

  // The kernel's module makes these. Without it, only the bus knows of a card.
  bool hasCard = has("dev/nvidiactl") || has("proc/driver/nvidia");
  for (const fs::path &device : fs::directory_iterator(root / "sys/bus/pci/devices", absent))
    hasCard |= startsWith(device / "vendor", "0x10de") && startsWith(device / "class", "0x03");
  if (!hasCard)
    return std::nullopt;

  // Podman makes the first and Docker the second. A Distrobox is a container of either.
  if (has("run/.containerenv") || has(".dockerenv"))
    return MissingDriver{"this container sees an NVIDIA card, but not its driver",
                         "create the Distrobox with `--nvidia` (or give Docker `--gpus all`), on a "
                         "host where `nvidia-smi` shows the card"};
  return MissingDriver{"this machine has an NVIDIA card, but not its driver",
                       "install NVIDIA's driver for CUDA 12.0 or later, and restart"};
}

} // namespace voltaic::rt::cuda
