// Estimated cycles of a group, to compare choices by. Only the ratios matter.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"

namespace voltaic::schedule {

/// The loops that the group's kernel can run SIMD lanes along, `kNoLoop` (scalar code) first.
llvm::SmallVector<int64_t> vectorLoopCandidates(vt::GroupOp group);

double computeCycles(vt::GroupOp group, int64_t vectorLoop, const Target &target);

/// Of one copy into another layout.
double copyCycles(mlir::RankedTensorType type, const Target &target);

/// What `vt::kChainBytesAttr` should be, or 0 if the group's results are enough to share out.
int64_t chainBytes(vt::GroupOp group, int64_t vectorLoop, const Target &target);

/// The last one that is longer than 1, or `kNoLoop`.
int64_t lastSummedLoop(vt::GroupOp group);

} // namespace voltaic::schedule
