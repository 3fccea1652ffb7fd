// The loops along which groups see tensors in blocks, and the panels that a CPU gives those.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::schedule {

/// The loops of a tensor's terms, outermost first, given the loop of each of its axes.
vt::Loops termLoopsOf(mlir::Value blocks, llvm::ArrayRef<int64_t> loops);
/// The distinct `termLoopsOf` of a `quantize` group's results. There are one or two, and two have
/// no loop in common.
llvm::SmallVector<vt::Loops, 2> directionsOf(vt::GroupOp quantizer);
/// The loop along which the lines of a tensor in blocks lie in panels, or `kNoLoop`.
int64_t panelLoopOf(const vt::Access &access);

/// The loops along which an int8 product finds vectors of its factors.
vt::Loops vectorLoopsOfFactors(vt::GroupOp product);
/// Chooses the panels of each tensor in blocks. They do not depend on any vector loop, because a
/// quantizer can write them whichever way it reads.
void layOutBlocks(mlir::func::FuncOp function, const Target &target);

} // namespace voltaic::schedule
