// The target-independent passes. All of them run on a module.
#pragma once

#include <mlir/Pass/PassManager.h>

namespace voltaic::vt {

/// Checks that the rows of a batch are independent, expands every `vt.grad`, and stops each sum
/// over the batch at the live rows. A failure is the user's: it is reported as an MLIR error,
/// worded for them, at the location of the op that mixes rows.
void addDifferentiationPasses(mlir::OpPassManager &passes);

/// Follows differentiation and keeps every bit. It leaves no spread, no composite elementwise
/// kind, and no dead op.
void addOptimizationPasses(mlir::OpPassManager &passes);

std::unique_ptr<mlir::Pass> createFoldPass();
std::unique_ptr<mlir::Pass> createAlgebraPass();
std::unique_ptr<mlir::Pass> createCsePass();
std::unique_ptr<mlir::Pass> createDcePass();
/// The four above, in one sweep.
std::unique_ptr<mlir::Pass> createSimplifyPass();
mlir::LogicalResult simplify(mlir::Block &graph);
std::unique_ptr<mlir::Pass> createExpandMathPass();
std::unique_ptr<mlir::Pass> createExpandSpreadsPass();

/// Makes each pass, and the two bundles above, available by name.
void registerGraphPasses();

} // namespace voltaic::vt
