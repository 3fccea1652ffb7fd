// The limits on what kernels store and add. A tensor that is only read through, or that is taken in
// chunks, may be larger.
#pragma once

#include "compiler/target/cuda/Emit.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::pipeline {

struct SizeLimit {
  /// Such as `on a GPU`.
  llvm::StringRef where;
  int64_t elements;
};

inline constexpr SizeLimit kCpuLimit{"on the CPU", INT32_MAX};
inline constexpr SizeLimit kGpuLimit{"on a GPU", cuda::kMostElements};

/// Refuses a sum in chains that is too long to be accurate. Call it before sums are cut into parts.
mlir::LogicalResult checkSums(mlir::ModuleOp optimized);

/// For a module or an entry whose ops have been fused.
bool exceeds(mlir::Operation *fused, const SizeLimit &limit);
mlir::LogicalResult checkSizes(mlir::ModuleOp fused, const SizeLimit &limit);

} // namespace voltaic::pipeline
