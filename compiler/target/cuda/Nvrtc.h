// NVIDIA's run-time compiler, which is loaded only when CUDA code is asked for.
#pragma once

#include <llvm/Support/Error.h>

#include <string>

namespace voltaic::cuda {

/// Earlier GPUs lack the shared memory that the kernels use.
inline constexpr int kOldestArchitecture = 80;

struct Ptx {
  std::string text;
  /// NVRTC's version in the driver's numbering, such as 13000 for 13.0.
  int cudaVersion = 0;
};

/// `architecture` is a compute capability, such as 89. An error's message is ready for the user.
llvm::Expected<Ptx> compileToPtx(const std::string &source, int architecture);

/// The `cudaVersion` that `compileToPtx` would give.
llvm::Expected<int> nvrtcVersion();

/// The newest architecture that NVRTC knows and whose PTX a GPU of `capability` can run.
llvm::Expected<int> architectureFor(int capability);

} // namespace voltaic::cuda
