// The kernels that sort ids, sum the runs of equal ids, and put rows into a table.
#pragma once

#include "compiler/ir/Tables.h"
#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

/// Emits the whole tile of a group of the kind `count_digits` or `sort_by_digit`.
void emitSortPass(Kernel &kernel);

/// Emits the whole tile of a group of the kind `put`.
void emitPut(Kernel &kernel);

/// Emits a map with `live`, whose tile does nothing where that is 0.
void emitSweep(Kernel &kernel);

/// Adds the block's segments to its totals in scratch memory, which start at `totals(row, column)`
/// for each microtile.
void sumSegments(Kernel &kernel, const BlockBounds &block,
                 llvm::function_ref<Pointer(mlir::Value row, mlir::Value column)> totals);

} // namespace voltaic::cpu
