// The passes that turn `vt.grad` and `vt.batch` into ordinary ops.
#pragma once

#include <mlir/Pass/Pass.h>

namespace voltaic::vt {

std::unique_ptr<mlir::Pass> createCheckRowsPass();
std::unique_ptr<mlir::Pass> createDifferentiatePass();
std::unique_ptr<mlir::Pass> createBoundBatchSumsPass();

} // namespace voltaic::vt
