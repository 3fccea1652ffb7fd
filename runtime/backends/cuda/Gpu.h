// Which GPU this machine offers.
#pragma once

#include "runtime/support/Error.h"

#include <cstdint>
#include <optional>
#include <string>

namespace voltaic::rt::cuda {

/// The GPU is absent or unfit, or its driver has reported a failure.
class GpuError : public Error {
public:
  using Error::Error;
};

/// The driver's first card. CUDA_VISIBLE_DEVICES decides which that is.
struct Gpu {
  std::string name;
  /// The compute capability, such as 89.
  unsigned architecture = 0;
  int multiprocessors = 0;
  int clockKilohertz = 0;
  uint64_t memoryBytes = 0;
  /// The most shared memory that one block may ask for.
  unsigned sharedBytes = 0;
  /// The newest CUDA that the driver supports, such as 12040 for 12.4.
  int driverVersion = 0;
  /// The driver's name for it.
  int handle = 0;

  /// An FMA in every fp32 lane at the nominal clock. A card that boosts further can exceed it.
  double peakGflops() const;
};

/// Throws a `GpuError` that says why if there is none. Takes none of the card's memory.
Gpu requireGpu();

struct GpuSearch {
  std::optional<Gpu> gpu;
  /// Without one: the reason, such as `there is no NVIDIA driver (...)`.
  std::string whyNot;
};
GpuSearch findGpu();

/// `12.4` for 12040.
std::string showCudaVersion(int version);

} // namespace voltaic::rt::cuda
