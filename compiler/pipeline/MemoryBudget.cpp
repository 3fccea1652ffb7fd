#include "compiler/pipeline/MemoryBudget.h"

#include "compiler/ir/DType.h"
#include "compiler/ir/Entries.h"
#include "compiler/pipeline/Sizes.h"
#include "compiler/schedule/Cost.h"
#include "compiler/schedule/Passes.h"
#include "compiler/target/cpu/Launches.h"
#include "compiler/target/cuda/Cost.h"
#include "compiler/target/cuda/Emit.h"
#include "compiler/tiling/Ranks.h"
#include "compiler/tiling/SlicedRegion.h"
#include "runtime/abi/GpuQueue.h"

using namespace mlir;

namespace voltaic::pipeline {
namespace {

using Footprints = llvm::StringMap<tiling::Footprint>;

/// What a process takes beside tensors: its code, the artifact and the buffers of the run's files.
constexpr int64_t kRuntimeBytes = 16 << 20;
/// Scratch memory for about sixteen threads.
constexpr int64_t kScratchBytes = 4 << 20;
/// The budget leaves room for at least this many threads to run the tiles of a parallel region.
constexpr int64_t kThreadsInRegions = 4;

/// True for the shards of a training step as well.
bool trains(func::FuncOp entry) { return vt::keyOf(entry).kind == schema::EntryKind::Train; }
bool evaluates(func::FuncOp entry) { return vt::keyOf(entry).kind == schema::EntryKind::Evaluate; }

int64_t integerOf(Operation *op, StringRef name) {
  return op->getAttrOfType<IntegerAttr>(name).getInt();
}

int64_t resultBytesOf(func::FuncOp entry) {
  int64_t bytes = 0;
  for (auto [index, type] : llvm::enumerate(entry.getResultTypes()))
    bytes += entry.getResultAttr(index, vt::kStateAttr) ? 0 : vt::denseBytesOf(type);
  return bytes;
}

int64_t portBytesOf(func::FuncOp entry) {
  int64_t bytes = resultBytesOf(entry);
  for (auto [index, type] : llvm::enumerate(entry.getArgumentTypes()))
    bytes += entry.getArgAttr(index, vt::kStateAttr) ? 0 : vt::denseBytesOf(type);
  return bytes;
}

/// A run holds the batches of training and of evaluation at once. This leaves out the entries whose
/// results exceed `maxResultBytes`.
int64_t batchBytesOf(ModuleOp module, int64_t maxResultBytes = INT64_MAX) {
  int64_t inRun = 0;
  int64_t elsewhere = 0;
  for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
    if (resultBytesOf(entry) > maxResultBytes)
      continue;
    if (trains(entry) || evaluates(entry))
      inRun += portBytesOf(entry);
    else if (tiling::batchRowsOf(entry) > 0)
      elsewhere = std::max(elsewhere, portBytesOf(entry));
  }
  return std::max(inRun, elsewhere);
}

int64_t otherBytesOnCpu(ModuleOp module, const schema::ProgramT &program) {
  int64_t bytes = kRuntimeBytes + kScratchBytes + batchBytesOf(module);
  // Early stopping keeps a copy of the best weights.
  for (vt::StateOp state : module.getOps<vt::StateOp>())
    if (program.training && program.training->patience > 0 &&
        state.getKind() != vt::StateKind::OptimizerState)
      bytes += vt::denseBytesOf(state.getType());
  return bytes;
}

tiling::Budget budgetOf(ModuleOp module, const schema::ProgramT &program) {
  tiling::Budget budget{program.memory, "the budget"};
  if (!program.training)
    return budget;
  for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
    auto cap = [&](int64_t parts, std::string reason) {
      budget.caps[entry.getName()] = {llvm::divideCeilSigned(tiling::batchRowsOf(entry), parts),
                                      std::move(reason)};
    };
    int64_t accumulation = program.training->accumulation;
    if (evaluates(entry) && program.ranks > accumulation)
      cap(program.ranks, "a rank has memory for its share of the batch");
    else if ((trains(entry) || evaluates(entry)) && !vt::keyOf(entry).isShard && accumulation > 1)
      cap(accumulation, fmt::format("`gradient_accumulation` is {}", accumulation));
  }
  return budget;
}

double cyclesOnCpu(Block &block, const schedule::Target &target) {
  constexpr double kLaunchCycles = 2000;
  constexpr double kBytesInCycle = 32;
  double cycles = 0;
  for (vt::GroupOp group : block.getOps<vt::GroupOp>())
    cycles += kLaunchCycles + static_cast<double>(cpu::trafficOf(group)) / kBytesInCycle +
              schedule::computeCycles(group, group.getVectorLoop(), target);
  for (vt::RegionOp region : block.getOps<vt::RegionOp>())
    cycles += cyclesOnCpu(region.getBody().front(), target);
  for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
    cycles += static_cast<double>(scan.getLength()) * cyclesOnCpu(scan.getBody().front(), target);
  return cycles;
}

std::optional<Footprints> measureOnCpu(ModuleOp module, const schedule::Target &target) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  schedule::addPlanningPasses(passes, target);
  if (failed(passes.run(module)))
    return std::nullopt;
  Footprints footprints;
  for (func::FuncOp entry : module.getOps<func::FuncOp>()) {
    int64_t tileBytes = 0;
    entry.walk([&](vt::RegionOp region) {
      if (region.isParallel())
        tileBytes = std::max(tileBytes, integerOf(region, vt::kArenaBytesAttr));
    });
    footprints[entry.getName()] = {integerOf(module, vt::kStateBytesAttr),
                                   integerOf(entry, vt::kArenaBytesAttr) +
                                       kThreadsInRegions * tileBytes,
                                   cyclesOnCpu(entry.front(), target), exceeds(entry, kCpuLimit)};
  }
  return footprints;
}

double cyclesOnGpu(ArrayRef<std::unique_ptr<schema::GpuCommandT>> commands,
                   const cuda::GpuTarget &gpuTarget) {
  constexpr int64_t kFlopsInCycle = 256;
  double cycles = 0;
  for (const auto &command : commands)
    cycles += command->kernel.empty()
                  ? static_cast<double>(command->iterations) * cyclesOnGpu(command->body, gpuTarget)
                  : cuda::kernelBoundaryCycles(command->traffic, gpuTarget) +
                        static_cast<double>(command->flops) /
                            static_cast<double>(kFlopsInCycle * gpuTarget.multiprocessors);
  return cycles;
}

std::optional<Footprints> measureOnGpu(ModuleOp module, const cuda::GpuTarget &gpuTarget) {
  if (failed(cuda::plan(module, gpuTarget)))
    return std::nullopt;
  cuda::EmittedCode code = cuda::emitKernels(module, gpuTarget);
  const schema::GpuCodeT &gpu = *code.description;
  Footprints footprints;
  for (auto [index, entry] : llvm::enumerate(module.getOps<func::FuncOp>()))
    footprints[entry.getName()] = {
        static_cast<int64_t>(gpu.state_bytes + gpu.constants.size() * sizeof(uint32_t)),
        code.arenaBytes[index], cyclesOnGpu(gpu.entries[index]->commands, gpuTarget),
        exceeds(entry, kGpuLimit)};
  return footprints;
}

} // namespace

FailureOr<tiling::Strategies> shardTraining(ModuleOp module, const schema::ProgramT &program) {
  tiling::Strategies strategies;
  for (func::FuncOp entry : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (program.ranks == 1 || !trains(entry))
      continue;
    const schema::BatchForm form = vt::keyOf(entry).form;
    const bool isTooSmall = !tiling::leavesRowsForAll(tiling::batchRowsOf(entry), program.ranks);
    // This step can go, since a larger one takes the same batches.
    if (form == schema::BatchForm::Distinct && isTooSmall) {
      entry.erase();
      continue;
    }
    // If a short batch cannot be sharded, every rank computes all of it.
    if (form == schema::BatchForm::Short && (isTooSmall || entry->hasAttr(vt::kInteractionAttr)))
      continue;
    FailureOr<schedule::AxisStrategy> strategy = tiling::shardAmongRanks(entry, program.ranks);
    if (failed(strategy))
      return failure();
    auto shard = cast<func::FuncOp>(entry->getPrevNode());
    strategies[shard.getName()] = strategies[entry.getName()] = {*strategy};
  }
  return strategies;
}

FailureOr<tiling::Strategies> applyCpuBudget(ModuleOp module, const schema::ProgramT &program,
                                             const schedule::Target &target) {
  tiling::Budget budget = budgetOf(module, program);
  budget.otherBytes = otherBytesOnCpu(module, program);
  return tiling::fitToBudget(module, budget,
                             [&](ModuleOp copy) { return measureOnCpu(copy, target); });
}

FailureOr<tiling::Strategies> applyGpuBudget(ModuleOp module, const schema::ProgramT &program,
                                             const cuda::GpuTarget &gpuTarget) {
  // The queue holds three submissions beside the ports, each of one large batch or many small ones.
  constexpr int64_t kMaxBatchesInFlight = 64;
  constexpr int64_t kMaxBytesInFlight = 16 << 20;
  tiling::Budget budget = budgetOf(module, program);
  if (budget.bytes == 0) {
    budget.bytes = gpuTarget.freeBytes;
    budget.name = "the GPU's free memory";
  }
  int64_t queued = batchBytesOf(module, schema::kMaxQueuedResultBytes);
  budget.otherBytes =
      batchBytesOf(module) +
      3 * std::max(queued, std::min(kMaxBatchesInFlight * queued, kMaxBytesInFlight));
  return tiling::fitToBudget(module, budget,
                             [&](ModuleOp copy) { return measureOnGpu(copy, gpuTarget); });
}

uint64_t spareBytesOf(ModuleOp planned, const schema::ProgramT &program) {
  return std::max<int64_t>(program.memory + kScratchBytes - otherBytesOnCpu(planned, program) -
                               integerOf(planned, vt::kStateBytesAttr) -
                               integerOf(planned, vt::kArenaBytesAttr),
                           0);
}

} // namespace voltaic::pipeline
