// Finds and describes this machine's GPU, or explains why there is none.
#pragma once

#include "runtime/exec/Device.h"
#include "runtime/support/Text.h"

#include <filesystem>

namespace voltaic::rt::cuda {

/// The driver's first card. CUDA_VISIBLE_DEVICES decides which that is.
struct Gpu : GpuInfo {
  int multiprocessors = 0;
  int clockKilohertz = 0;
  /// The most shared memory that one block may ask for.
  unsigned sharedBytes = 0;
  /// The driver's handle for the card.
  int handle = 0;

  /// Assumes an FMA in every fp32 lane at the nominal clock. A card that boosts can exceed it.
  double peakGflops() const;
};

/// Throws a `DeviceError` that says why if there is none. Takes none of the card's memory.
Gpu requireGpu();

constexpr const char *kInstallDriver =
    "install NVIDIA's driver for CUDA 12.0 or later, and restart";

struct MissingDriver {
  std::string fault, remedy;
};

/// Advises a user who has an NVIDIA card but no driver that loads, and returns nothing if there is
/// no card. `root` is the folder that holds `sys`, `dev` and `run`.
std::optional<MissingDriver> explainMissingDriver(const std::filesystem::path &root = "/");

} // namespace voltaic::rt::cuda
