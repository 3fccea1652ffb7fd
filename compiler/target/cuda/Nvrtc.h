// NVIDIA's run-time compiler, which is loaded only when CUDA code is asked for.
#pragma once

#include <llvm/Support/Error.h>

#include <string>

namespace voltaic::cuda {

/// Earlier cards lack the shared memory that the kernels use.
inline constexpr int kOldestArchitecture = 80;

struct Ptx {
  std::string text;
  /// That of NVRTC, as the driver numbers them: 13000 for 13.0.
  int cudaVersion = 0;
};

/// `architecture` is a compute capability, such as 89. An error's message is ready for the user.
llvm::Expected<Ptx> compileToPtx(const std::string &source, int architecture);

/// The `cudaVersion` that `compileToPtx` would give.
llvm::Expected<int> nvrtcVersion();

/// The newest architecture that NVRTC knows and whose PTX a card of `capability` can run.
llvm::Expected<int> architectureFor(int capability);

} // namespace voltaic::cuda
