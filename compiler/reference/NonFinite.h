// Traces a NaN or an infinity among a function's results back to the op that made it.
#pragma once

#include "compiler/reference/Interpreter.h"

namespace voltaic::reference {

struct NonFiniteOrigin {
  /// The op that made the value, or null if it was already in the argument numbered `argument`.
  mlir::Operation *op = nullptr;
  size_t argument = 0;
  /// The value that is not finite, and its indices in the tensor.
  double value = 0;
  vt::Shape place = {};
  /// For an elementwise op, its operands' elements there.
  llvm::SmallVector<double> operands = {};
};

/// The earliest origin of any NaN or infinity in the `watched` results, or nothing if they have
/// none. Those that reach no such result do not count, like an infinite mask or the unchosen side
/// of a `select`.
llvm::Expected<std::optional<NonFiniteOrigin>> traceNonFinite(mlir::func::FuncOp function,
                                                              std::vector<Tensor> arguments,
                                                              llvm::ArrayRef<size_t> watched);

} // namespace voltaic::reference
