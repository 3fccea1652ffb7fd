// From fused groups to CUDA C++, and the commands that launch its kernels.
#pragma once

#include "compiler/target/cuda/Card.h"
#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::cuda {

/// Indices are 32 bits wide, and a tile may reach past the end.
inline constexpr int64_t kMostElements = (int64_t{1} << 31) - (int64_t{1} << 20);

struct EmittedCode {
  /// One translation unit that includes nothing.
  std::string source;
  /// All but the PTX and its version.
  std::unique_ptr<schema::GpuCodeT> description;
  /// What each entry alone needs.
  std::vector<int64_t> arenaBytes;
};

/// `module` has been through `schedule::addGroupingPasses`. The code is right only if no tensor and
/// no sum has more than `kMostElements`, but its sizes always are.
EmittedCode emitKernels(mlir::ModuleOp module, const Card &card);

} // namespace voltaic::cuda
