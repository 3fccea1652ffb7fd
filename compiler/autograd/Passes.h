// The passes that turn `vt.grad` and `vt.batch` into ordinary ops.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/PassManager.h>

namespace voltaic::vt {

/// The two steps of `vt-differentiate`. The first marks the rows of seeds and gradients.
void markGradients(mlir::Block &graph);
mlir::LogicalResult expandGradients(mlir::Block &graph,
                                    llvm::function_ref<bool(mlir::Operation *)> isChosen);

std::unique_ptr<mlir::Pass> createCheckRowsPass();
std::unique_ptr<mlir::Pass> createDifferentiatePass();
std::unique_ptr<mlir::Pass> createBoundBatchSumsPass();

/// Checks that the rows of a batch are independent, expands every `vt.grad`, and stops each sum
/// over the batch at the live rows. A failure is the user's: it is reported as an MLIR error,
/// worded for them, at the location of the op that mixes rows.
void addDifferentiationPasses(mlir::OpPassManager &passes);
/// Makes each of those passes, and the pipeline `vt-autograd`, available by name.
void registerDifferentiationPasses();

} // namespace voltaic::vt
