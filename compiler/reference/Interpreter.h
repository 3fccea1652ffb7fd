// Runs the `vt` dialect with plain scalar loops. Every back end must give the same bits.
#pragma once

#include "compiler/reference/Tensor.h"

#include <llvm/Support/Error.h>

namespace voltaic::reference {

enum class Precision {
  /// Rounds as docs/numerics.md prescribes, and as compiled code does.
  Single,
  /// Carries every f32 as a double and takes functions from libm, for checks of gradients.
  Double,
};

/// A callback that sees each op but a scan as soon as it has run, and may change its result.
using Inspector = llvm::function_ref<void(mlir::Operation *op,
                                          llvm::ArrayRef<const Tensor *> operands, Tensor &result)>;

/// Fails if the arguments do not fit, or on a `vt.grad`, which `vt-differentiate` must expand.
llvm::Expected<std::vector<Tensor>> run(mlir::func::FuncOp function,
                                        llvm::ArrayRef<Tensor> arguments,
                                        Precision precision = Precision::Single,
                                        Inspector inspect = nullptr);

/// Where a sum reads one operand: term `k` of result element `i` lies at `results[i] + terms[k]`.
struct TermOffsets {
  std::vector<int64_t> results;
  std::vector<int64_t> terms;
};

/// Has one element for a reduction, two for a contraction, and none for any other op.
std::vector<TermOffsets> termOffsetsOf(mlir::Operation *op,
                                       llvm::ArrayRef<const Tensor *> operands);

/// The result of one op, or nothing if the op has no meaning here.
std::optional<Tensor> evaluate(mlir::Operation *op, llvm::ArrayRef<const Tensor *> operands,
                               Precision precision = Precision::Single);
/// Evaluates an op with any number of results, such as a scan.
llvm::Expected<std::vector<Tensor>> evaluateAll(mlir::Operation *op,
                                                llvm::ArrayRef<const Tensor *> operands,
                                                Precision precision = Precision::Single,
                                                Inspector inspect = nullptr);

} // namespace voltaic::reference
