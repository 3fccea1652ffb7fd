// One task as a kernel in CUDA C++, which hands lambdas to the templates in device/.
#pragma once

#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Parameters.h"

namespace voltaic::cuda {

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
