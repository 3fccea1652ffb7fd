// Lets each worker take a few rows through several layers, whose results then stay in its cache.
#pragma once

#include "compiler/plan/AxisStrategy.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::split {

/// For an entry with constant weights and rows that do not interact. It leaves out the layers that
/// a few rows could not repay the fetching of. Nothing if it would not pay at all.
std::optional<plan::AxisStrategy> runRowsSideBySide(mlir::func::FuncOp entry, int64_t cacheBytes);

} // namespace voltaic::split
