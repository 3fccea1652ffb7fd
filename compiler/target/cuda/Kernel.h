// One task as a kernel in CUDA C++, which hands lambdas to the templates in device/.
#pragma once

#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Parameters.h"

#include <string>

namespace voltaic::cuda {

struct Kernel {
  Kernel(const Task &task, const Card &card);

  Grid grid;
  Parameters parameters;
  int64_t sharedFloats;
  /// Says what it does, as `contract_64x10x128`. Other kernels may have the same.
  std::string stem;
  /// All that follows the name.
  std::string text;
};

} // namespace voltaic::cuda
