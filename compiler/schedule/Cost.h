// The CPU's cost model. Its estimates are only compared with each other, so only ratios matter.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"

namespace voltaic::schedule {

/// The loops that the group's kernel can run SIMD lanes along, `kNoLoop` (scalar code) first.
llvm::SmallVector<int64_t> vectorLoopCandidates(vt::GroupOp group);

double computeCycles(vt::GroupOp group, int64_t vectorLoop, const Target &target);

/// Estimates the cycles of copying a tensor into another layout.
double copyCycles(mlir::RankedTensorType type, const Target &target);

/// The workspace that split-K needs, or 0 if the group has enough results to occupy all threads.
int64_t splitKBytes(vt::GroupOp group, int64_t vectorLoop, const Target &target);

/// The last summed loop that is longer than 1, or `kNoLoop`.
int64_t lastSummedLoop(vt::GroupOp group);

} // namespace voltaic::schedule
