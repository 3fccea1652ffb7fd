// Makes a program train only what is left of its pruned weights.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <set>

namespace voltaic::sparse {

/// Gives each of `weights` a mask, as model state that starts all true. Where that is false, the
/// gradient is 0 before any optimizer sees it, and the weight is 0 whatever the optimizer returns.
void keepMasks(mlir::ModuleOp graph, const std::set<std::string> &weights);

} // namespace voltaic::sparse
