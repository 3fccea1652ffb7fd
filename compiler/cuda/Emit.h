// From fused groups to CUDA C++, and the commands that launch its kernels.
#pragma once

#include "compiler/cuda/Card.h"
#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>

#include <optional>

namespace voltaic::cuda {

struct EmittedCode {
  /// One translation unit that includes nothing.
  std::string source;
  /// All but the PTX and its version.
  std::unique_ptr<schema::GpuCodeT> description;
  /// What each entry alone needs.
  std::vector<int64_t> arenaBytes;
};

/// `module` has been through `plan::addGroupingPasses`. Nothing after an error, which is reported.
std::optional<EmittedCode> emitKernels(mlir::ModuleOp module, const Card &card);

} // namespace voltaic::cuda
