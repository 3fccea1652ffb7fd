// Finds what a recorded tensor depends on, by value or by gradient.
#pragma once

#include "compiler/ir/Ops.h"

#include <llvm/ADT/SetVector.h>

namespace voltaic::step {

/// The backward slice of `tensors`, themselves included, in breadth-first order. The search does
/// not go on to the operands of an op that `stopsAt` accepts.
llvm::SetVector<mlir::Value> ancestorsOf(mlir::ValueRange tensors,
                                         llvm::function_ref<bool(mlir::Operation *)> stopsAt = {});

/// The tensors that a gradient reaches from `output`, whatever their values are.
llvm::DenseSet<mlir::Value> reachedByGradient(mlir::Value output);

} // namespace voltaic::step
