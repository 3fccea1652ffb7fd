#include "runtime/backends/cuda/Driver.h"

#include "runtime/backends/cuda/Gpu.h"
#include "runtime/support/LazyLibrary.h"

namespace voltaic::rt::cuda {
namespace {

using Library = LazyLibrary<DeviceError>;

std::string describe(const Driver &api, Result result) {
  const char *name = nullptr;
  const char *text = nullptr;
  if (api.cuGetErrorName(result, &name) != Result::Success ||
      api.cuGetErrorString(result, &text) != Result::Success)
    return fmt::format("CUDA error {}", static_cast<unsigned>(result));
  return fmt::format("{} ({})", text, name);
}

/// Asking for the version needs no `cuInit`, and works with every driver.
int askVersion(const Library &library) {
  int version = 0;
  const Result result = library.find<Result(int *)>("cuDriverGetVersion")(&version);
  if (result == Result::StubLibrary)
    fail<DeviceError>(
        "the {} on the library path is the CUDA toolkit's stub, not a driver; take its "
        "folder out of LD_LIBRARY_PATH",
        kLibrary);
  if (result != Result::Success)
    fail<DeviceError>("the NVIDIA driver does not tell its version: CUDA error {}",
                      static_cast<unsigned>(result));
  return version;
}

Library openDriver() {
  try {
    return {kLibrary, "there is no NVIDIA driver"};
  } catch (const DeviceError &error) {
    if (const std::optional<MissingDriver> missing = explainMissingDriver())
      fail<DeviceError>("{}: {}; {}", error.what(), missing->fault, missing->remedy);
    throw;
  }
}

Driver load() {
  const Library library = openDriver();
  Driver api;
  api.version = askVersion(library);
  if (api.version < kOldestDriver)
    fail<DeviceError>(
        "the NVIDIA driver supports CUDA {}, but Voltaic needs {} or later; update the "
        "driver",
        showCudaVersion(api.version), showCudaVersion(kOldestDriver));
#define VOLTAIC_BIND(name, symbol, parameters) api.name = library.find<Result parameters>(#symbol);
  VOLTAIC_DRIVER_FUNCTIONS(VOLTAIC_BIND)
#undef VOLTAIC_BIND

  int cards = 0;
  Result result = api.cuInit(0);
  if (result == Result::Success)
    result = api.cuDeviceGetCount(&cards);
  if (result != Result::Success && result != Result::NoDevice)
    fail<DeviceError>("the NVIDIA driver does not start: {}", describe(api, result));
  if (cards == 0)
    fail<DeviceError>("the NVIDIA driver finds no GPU; see `nvidia-smi` and CUDA_VISIBLE_DEVICES");
  return api;
}

} // namespace

const Driver &driver() {
  static const Driver api = load();
  return api;
}

void check(Result result, std::string_view action) {
  if (result != Result::Success)
    fail<DeviceError>("the GPU failed to {}: {}", action, describe(driver(), result));
}

} // namespace voltaic::rt::cuda
