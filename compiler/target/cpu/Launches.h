// Which ops of a plan the host code launches, and what each launch is called.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cpu/Tactic.h"

namespace voltaic::cpu {

/// Whether the scan is one launch with an iteration in each tile, and not a loop of launches.
bool isParallelScan(vt::ScanOp scan);

/// Numbers the launch sites. The groups inside a parallel scan get the number of the scan.
llvm::DenseMap<mlir::Operation *, size_t> numberLaunches(mlir::ModuleOp planned);

const Tactic &tacticAt(size_t site, const schedule::Target &target);

/// Names a kernel after its kind and its loops, as in `contract_64x10x128`.
std::string kernelStem(vt::GroupOp group);

/// The bytes that a group or a scan reads and writes, each counted once.
int64_t trafficOf(mlir::Operation *op);

} // namespace voltaic::cpu
