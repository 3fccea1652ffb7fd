// The GPU's plan in words: its launches, and the bytes that they move. It states no times.
#include "compiler/explain/Explain.h"
#include "compiler/target/cuda/Kernel.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Traffic.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Counted.h"

#include <llvm/Support/Path.h>

#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::explain {
namespace {

Figures figuresOf(const cuda::Traffic &traffic) {
  return {{"launches", traffic.launches},
          {"flops", traffic.flops},
          {"bytes", traffic.bytes},
          {"dram_bytes", traffic.dramBytes}};
}

std::string showTraffic(const cuda::Traffic &traffic) {
  return fmt::format("{} read and written in {} launch{}, and {} of DRAM traffic",
                     rt::showBytes(traffic.bytes), traffic.launches,
                     traffic.launches == 1 ? "" : "es", rt::showBytes(traffic.dramBytes));
}

class GpuExplainer {
public:
  GpuExplainer(ArrayRef<cuda::Task> entry, const cuda::GpuTarget &gpu)
      : traffic(cuda::simulateTraffic(entry, gpu)), gpu(gpu) {}

  std::vector<Step> stepsOf(ArrayRef<cuda::Task> tasks) {
    std::vector<Step> steps;
    for (const cuda::Task &task : tasks) {
      Step &step = steps.emplace_back();
      step.number = ++count;
      step.traffic = figuresOf(traffic.at(&task));
      if (task.isLoop())
        explainLoop(task, step);
      else
        explainKernel(task, step);
    }
    return steps;
  }

  const DenseMap<const cuda::Task *, cuda::Traffic> traffic;

private:
  void explainLoop(const cuda::Task &loop, Step &step) {
    step.name = fmt::format("turns_{}", loop.iterations);
    step.decisions.push_back({"fusion", "a loop over the steps below", std::string(loop.reason)});
    step.body = stepsOf(loop.body);
    if (!step.body.empty()) {
      step.file = step.body.front().file;
      step.line = step.body.front().line;
    }
  }

  void explainKernel(const cuda::Task &task, Step &step) const {
    const cuda::Kernel kernel(task, gpu);
    step.name = kernel.stem;
    if (auto place = task.main().location->findInstanceOf<FileLineColLoc>()) {
      step.file = llvm::sys::path::filename(place.getFilename()).str();
      step.line = place.getLine();
    }
    if (task.nests.size() > 1)
      step.decisions.push_back(
          {"fusion", fmt::to_string(fmt::join(llvm::map_range(task.nests, cuda::stemOf), ", ")),
           "a block needs no other block's results, so it runs these in turn"});
    if (task.blocks() > 1)
      step.decisions.push_back(
          {"tiles",
           fmt::format("{} of {}", fmt::join(task.tile, " x "), fmt::join(task.sizes, " x ")),
           fmt::format("what the steps pass on in a tile takes {}",
                       rt::showBytes(task.tileBytes))});
    if (task.columnsInStrip != 0)
      step.decisions.push_back(
          {"strips",
           fmt::format("each sum takes {} of the {} columns at a time", task.columnsInStrip,
                       task.columns),
           "whole rows would not fit in shared memory, so each sum computes them again"});
    if (task.band)
      step.decisions.push_back({"band", "a tile skips the columns that a mask hides from its rows",
                                "their terms are zeros, as long as the guards find no huge value"});
    if (const std::optional<cuda::MmaPlan> &mma = kernel.grid.mma)
      step.decisions.push_back(
          {"tiles", fmt::format("{} x {} on tensor cores", mma->tile.rows(), mma->tile.columns()),
           fmt::format("shared memory holds {} steps of {} terms", mma->tile.stages,
                       mma->tile.depth)});
    step.decisions.push_back(
        {"blocks",
         fmt::format("{} of {} threads", rt::counted(kernel.grid.blocks, "block"),
                     kernel.grid.threads),
         kernel.sharedBytes == 0
             ? "they need no shared memory"
             : fmt::format("each has {} of shared memory", rt::showBytes(kernel.sharedBytes))});
    size_t shared = llvm::count_if(kernel.parameters.tensors,
                                   [](const cuda::Use &use) { return use.view.buffer->isShared; });
    step.decisions.push_back(
        {"traffic", showTraffic(traffic.at(&task)),
         fmt::format("{} in device memory, and {} in shared memory",
                     rt::counted(std::ssize(kernel.parameters.tensors) - shared, "tensor"),
                     shared)});
  }

  const cuda::GpuTarget &gpu;
  int count = 0;
};

} // namespace

Explanation explain(func::FuncOp entry, const cuda::GpuTarget &gpu) {
  auto module = entry->getParentOfType<ModuleOp>();
  cuda::Program program;
  cuda::buildProgram(module, program, gpu);
  auto entries = module.getOps<func::FuncOp>();
  size_t index = std::distance(entries.begin(), llvm::find(entries, entry));

  GpuExplainer explainer(program.entries[index], gpu);
  cuda::Traffic total;
  for (const cuda::Task &task : program.entries[index])
    total += explainer.traffic.at(&task);
  Explanation explanation{explainer.stepsOf(program.entries[index]), {}, figuresOf(total)};
  explanation.traffic.emplace_back("cache_bytes", gpu.cacheBytes);
  explanation.traffic.emplace_back("dram_bytes_per_second", std::llround(gpu.dramBytesInSecond));
  explanation.memory = {
      {"state", rt::showBytes(program.stateBytes), "weights and optimizer state stay on the card"},
      {"arena", rt::showBytes(*llvm::max_element(program.arenaBytes)),
       fmt::format("every entry shares it; this one needs {}",
                   rt::showBytes(program.arenaBytes[index]))},
      {"traffic", showTraffic(total),
       fmt::format(
           "planned, not measured: an {} has {} of level-2 cache, and {:.0f} GB/s behind it",
           gpu.card, rt::showBytes(gpu.cacheBytes), gpu.dramBytesInSecond / 1e9)}};
  return explanation;
}

} // namespace voltaic::explain
