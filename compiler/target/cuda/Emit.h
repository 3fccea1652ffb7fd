// Generates CUDA C++ from fused groups, with the commands that launch its kernels.
#pragma once

#include "compiler/target/cuda/GpuTarget.h"
#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::cuda {

/// Indices are 32 bits wide, and a tile may reach past the end.
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - (int64_t{1} << 20);

struct EmittedCode {
  /// One translation unit that includes nothing.
  std::string source;
  /// The manifest's description of the code, which still lacks the PTX and its version.
  std::unique_ptr<schema::GpuCodeT> description;
  /// The size of the arena that each entry needs.
  std::vector<int64_t> arenaBytes;
};

/// The text of device/, with which every translation unit starts.
std::string deviceCode();

/// Turns an optimized graph into the groups and regions that `emitKernels` takes.
mlir::LogicalResult plan(mlir::ModuleOp module, const GpuTarget &gpu);

/// `module` must have been through `plan`. If a tensor or a sum exceeds
/// `kMaxElements`, the code is wrong, but the sizes that are returned still hold.
EmittedCode emitKernels(mlir::ModuleOp module, const GpuTarget &gpu);

} // namespace voltaic::cuda
