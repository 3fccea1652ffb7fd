// The pointers that a kernel takes, and the tensors that it reaches through them.
#pragma once

#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// Parameters take at most 4 KiB.
inline constexpr size_t kMostPointers = 512;

struct Use {
  View view;
  bool isRead = false;
  bool isWritten = false;
};

struct Parameters {
  explicit Parameters(const Task &task);

  struct Tensor : Use {
    /// Unless it is in shared memory: its pointer, and how many elements after that it starts.
    size_t pointer = 0;
    int64_t distance = 0;
  };

  std::vector<Tensor> tensors;
  /// One for each tensor in device memory. If those are too many, tensors that lie in one space and
  /// move alike from turn to turn share a pointer.
  std::vector<Use> pointers;
  bool sharesPointers = false;
};

} // namespace voltaic::cuda
