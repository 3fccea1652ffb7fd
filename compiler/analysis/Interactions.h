// Finds the op at which one row of a batch affects another.
#pragma once

#include "compiler/analysis/BatchAnalysis.h"
#include "compiler/ir/Entries.h"

namespace voltaic::vt {

/// Searches the ops that the function's results need, without entering its `vt.grad` ops. A sum
/// over the rows counts unless it has a `live` operand.
std::optional<Cause> findForwardInteraction(mlir::func::FuncOp function);

/// The same among the ops that `wanted` needs and `shared` does not.
std::optional<Cause> findInteractionBeyond(mlir::func::FuncOp function, mlir::ValueRange wanted,
                                           mlir::ValueRange shared);

/// Searches a differentiated step. There the rows may be summed into the weights' gradients, but
/// such a sum must not flow back into the rows.
std::optional<Cause> findBackwardInteraction(mlir::func::FuncOp step, const BatchAnalysis &batch);

} // namespace voltaic::vt
