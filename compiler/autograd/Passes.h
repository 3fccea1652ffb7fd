// The passes that turn `vt.grad` and `vt.batch` into ordinary ops.
#pragma once

#include "compiler/ir/Origins.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>

namespace voltaic::vt {

/// Whether one row of a `vt.batch` can affect another. Such a function must get whole batches.
bool rowsInteract(mlir::func::FuncOp function);
std::optional<Interaction> firstInteraction(mlir::func::FuncOp function);

std::unique_ptr<mlir::Pass> createCheckRowsPass();
std::unique_ptr<mlir::Pass> createDifferentiatePass();
std::unique_ptr<mlir::Pass> createBoundBatchSumsPass();

} // namespace voltaic::vt
