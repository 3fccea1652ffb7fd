// Runs the `vt` dialect with plain scalar loops. Every back end must give the same bits.
#pragma once

#include "compiler/reference/Tensor.h"

#include <llvm/Support/Error.h>

namespace voltaic::reference {

enum class Precision {
  /// The numerics contract.
  Single,
  /// Every f32 is carried as a double, and functions come from libm: for gradient checks.
  Double,
};

/// Is shown each op but a scan, as soon as it has run, and may change its result.
using Inspector = llvm::function_ref<void(mlir::Operation *op,
                                          llvm::ArrayRef<const Tensor *> operands, Tensor &result)>;

/// Fails if the arguments do not fit, or on a `vt.grad`, which `vt-differentiate` must expand.
llvm::Expected<std::vector<Tensor>> run(mlir::func::FuncOp function,
                                        llvm::ArrayRef<Tensor> arguments,
                                        Precision precision = Precision::Single,
                                        Inspector inspect = nullptr);

/// An operand of a sum: the term `k` of result `i` lies at `results[i] + terms[k]`.
struct Walk {
  std::vector<int64_t> results;
  std::vector<int64_t> terms;
};

/// One for a reduction, two for a contraction, and none for any other op.
std::vector<Walk> walksOf(mlir::Operation *op, llvm::ArrayRef<const Tensor *> operands);

/// The result of one op, or nothing if the op has no meaning here.
std::optional<Tensor> evaluate(mlir::Operation *op, llvm::ArrayRef<const Tensor *> operands,
                               Precision precision = Precision::Single);
/// The same for an op with any number of results.
llvm::Expected<std::vector<Tensor>> evaluateAll(mlir::Operation *op,
                                                llvm::ArrayRef<const Tensor *> operands,
                                                Precision precision = Precision::Single,
                                                Inspector inspect = nullptr);

} // namespace voltaic::reference
