// Puts values that are known at compile time into an entry point, as constants.
#pragma once

#include "compiler/ir/Ops.h"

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
void embedStatistics(mlir::func::FuncOp function, const schema::EncodingT &encoding);

} // namespace voltaic::sparse
