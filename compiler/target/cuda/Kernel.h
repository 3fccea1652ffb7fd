// One task as a kernel in CUDA C++, which hands lambdas to the templates in device/.
#pragma once

#include "compiler/target/cuda/Grid.h"

namespace voltaic::cuda {

/// CUDA limits a kernel's parameters to 4 KiB.
inline constexpr size_t kMaxPointers = 512;

struct Use {
  View view;
  bool isRead = false;
  bool isWritten = false;
};

/// The pointers that a kernel takes, and the tensors that it reaches through them.
struct Parameters {
  explicit Parameters(const Task &task);

  struct Tensor : Use {
    /// A tensor in device memory starts `distance` bytes after the pointer with this number.
    size_t pointer = 0;
    int64_t distance = 0;
  };

  std::vector<Tensor> tensors;
  /// Each tensor in device memory has a pointer. If that would be too many, tensors share one if
  /// they lie in the same space and have the same iteration strides.
  std::vector<Use> pointers;
  bool sharesPointers = false;
};

/// The kind and the sizes of `nest`, such as `contract_64x10x128`.
std::string stemOf(const Nest &nest);

struct Kernel {
  Kernel(const Task &task, const GpuTarget &gpu);

  Grid grid;
  Parameters parameters;
  int64_t sharedBytes;
  /// The start of the name, such as `contract_64x10x128`. Several kernels may share a stem.
  std::string stem;
  /// The parameter list and the statements, which follow the kernel's name.
  std::string text;
};

} // namespace voltaic::cuda
