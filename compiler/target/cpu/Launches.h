// Which ops of a plan the host code launches, and what each launch is called.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cpu/Tactic.h"

namespace voltaic::cpu {

/// Numbers the launch sites. The groups inside a parallel region get the number of the region.
llvm::DenseMap<mlir::Operation *, size_t> numberLaunches(mlir::ModuleOp planned);

const Tactic &tacticAt(size_t site, const schedule::Target &target);

/// Names a kernel after its kind and its loops, as in `contract_64x10x128`.
std::string kernelStem(vt::GroupOp group);
/// Names a region after its kind and its loops, as in `parallel_24x197`.
std::string kernelStem(vt::RegionOp region);

/// How often `op` runs in one pass of the regions around it.
int64_t runsOf(mlir::Operation *op);

/// The bytes that a group or a region reads and writes, each counted once.
int64_t trafficOf(mlir::Operation *op);

} // namespace voltaic::cpu
