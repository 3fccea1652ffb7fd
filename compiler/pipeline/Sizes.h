// The limits on the sizes of stored tensors and of sums. They are checked after fusion and
// chunking, because a tensor that is never stored whole may be larger.
#pragma once

#include "compiler/target/cuda/Emit.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::pipeline {

struct SizeLimit {
  /// Begins the error message, as in `on a GPU`.
  llvm::StringRef where;
  int64_t elements;
};

inline constexpr SizeLimit kCpuLimit{"on the CPU", INT32_MAX};
inline constexpr SizeLimit kGpuLimit{"on a GPU", cuda::kMaxElements};

/// Refuses a sum in chains that is too long to be accurate. Call it before sums are cut into parts.
mlir::LogicalResult checkSums(mlir::ModuleOp optimized);

/// `fused` is a module or an entry after fusion.
bool exceeds(mlir::Operation *fused, const SizeLimit &limit);
mlir::LogicalResult checkSizes(mlir::ModuleOp fused, const SizeLimit &limit);

} // namespace voltaic::pipeline
