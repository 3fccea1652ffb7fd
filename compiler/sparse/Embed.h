// Puts what is known at compile time into a graph: weights, statistics and masks.
#pragma once

#include "compiler/ir/Ops.h"

#include <set>

namespace voltaic::sparse {

struct KnownTensor {
  /// The elements in row-major order, each stored as runtime/abi/DType.h describes.
  llvm::ArrayRef<std::byte> bytes;
  /// Whether products may skip its zeros.
  bool isPruned = false;
};

/// Replaces by a constant each state argument whose name is in `known`.
void embedState(mlir::func::FuncOp function, const llvm::StringMap<KnownTensor> &known);

/// Makes the function standardize its inputs, with the runtime's arithmetic.
void embedStatistics(mlir::func::FuncOp function, const schema::PreprocessingT &preprocessing);

/// Gives each of `weights` a mask, as model state that starts all true. Where that is false, the
/// gradient is 0 before any optimizer sees it, and the weight is 0 whatever the optimizer returns.
void keepMasks(mlir::ModuleOp graph, const std::set<std::string> &weights);

} // namespace voltaic::sparse
