// The model of the cache evicts what was used least recently, and writes back only what it evicts.
// A launch sweeps all its tensors side by side from one end to the other, as its blocks do. Of a
// tensor larger than the cache, the next launch therefore finds only that end there, while a
// temporary that is overwritten soon never reaches DRAM.
#include "compiler/target/cuda/Traffic.h"

#include "compiler/target/cuda/Kernel.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Tables.h"

#include <list>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// The cache is modelled as this many lines, which is coarse enough for a step of many gigabytes.
constexpr int64_t kModelledLines = 512;

class Cache {
public:
  /// A space, a port, and the number of a line there.
  using Address = std::tuple<unsigned, uint32_t, int64_t>;

  /// Returns the lines that move to or from DRAM.
  int64_t touch(Address address, const Use &use) {
    auto [found, isNew] = places.try_emplace(address);
    if (isNew)
      found->second = lines.insert(lines.begin(), {address, false});
    lines.splice(lines.begin(), lines, found->second);
    lines.front().isDirty |= use.isWritten;
    int64_t moved = isNew && use.isRead ? 1 : 0;
    if (std::ssize(lines) > kModelledLines) {
      moved += lines.back().isDirty ? 1 : 0;
      places.erase(lines.back().address);
      lines.pop_back();
    }
    return moved;
  }

private:
  struct Line {
    Address address;
    bool isDirty;
  };

  /// The most recently used line comes first.
  std::list<Line> lines;
  DenseMap<Address, std::list<Line>::iterator> places;
};

/// What is the same in every launch of a task.
struct Footprint {
  Footprint(const Task &task, const GpuTarget &gpu) : traffic(trafficOf(task)) {
    traffic.dramBytes = Grid(task, gpu).rereadBytes;
    for (const Use &tensor : Parameters(task).tensors)
      if (!tensor.view.buffer->isShared)
        tensors.emplace_back(tensor, task.touchedBytes(tensor.view));
  }

  Traffic traffic;
  /// Each tensor in device memory, with the bytes of it that are touched.
  std::vector<std::pair<Use, int64_t>> tensors;
};

class Simulator {
public:
  explicit Simulator(const GpuTarget &gpu) : gpu(gpu), lineBytes(gpu.cacheBytes / kModelledLines) {}

  Traffic run(ArrayRef<Task> tasks) {
    Traffic all;
    for (const Task &task : tasks) {
      Traffic own = task.isLoop() ? runLoop(task) : launch(task);
      totals[&task] += own;
      all += own;
    }
    return all;
  }

  DenseMap<const Task *, Traffic> totals;

private:
  Traffic runLoop(const Task &loop) {
    Traffic all;
    for (iterations.push_back(0); iterations.back() < loop.iterations; ++iterations.back())
      all += run(loop.body);
    iterations.pop_back();
    return all;
  }

  Traffic launch(const Task &task) {
    const Footprint &footprint = footprints.try_emplace(&task, task, gpu).first->second;
    struct Touch {
      /// How far through its tensor the launch is, from 0 to 1.
      double progress;
      Cache::Address address;
      const Use *use;
    };
    std::vector<Touch> touches;
    for (const auto &[use, bytes] : footprint.tensors) {
      const Buffer &buffer = *use.view.buffer;
      int64_t offset = use.view.offset();
      for (auto [iteration, stride] : llvm::zip(iterations, use.view.iterationStrides))
        offset += iteration * stride * buffer.elementBytes();
      int64_t first = offset / lineBytes;
      int64_t count = llvm::divideCeilSigned(offset + bytes, lineBytes) - first;
      for (int64_t line : llvm::seq(count))
        touches.push_back({double(line) / double(count),
                           {static_cast<unsigned>(buffer.space), buffer.port,
                            first + (task.isReversed ? count - 1 - line : line)},
                           &use});
    }
    std::ranges::stable_sort(touches, {}, &Touch::progress);
    Traffic traffic = footprint.traffic;
    for (const Touch &touch : touches)
      traffic.dramBytes += cache.touch(touch.address, *touch.use) * lineBytes;
    return traffic;
  }

  const GpuTarget &gpu;
  int64_t lineBytes;
  Cache cache;
  DenseMap<const Task *, Footprint> footprints;
  /// The current iteration of each enclosing loop.
  SmallVector<int64_t> iterations;
};

/// Returns the direction of the last large kernel, given that of the one before `tasks`.
bool alternateIn(MutableArrayRef<Task> tasks, bool wasReversed, const GpuTarget &gpu) {
  for (Task &task : tasks) {
    if (task.isLoop()) {
      wasReversed = alternateIn(task.body, wasReversed, gpu);
    } else if (missRate(trafficOf(task).bytes, gpu) > 0) {
      // The order matters only if the blocks take several waves.
      const Nest &first = task.nests.front();
      Grid grid(task, gpu);
      wasReversed = task.isReversed = !wasReversed && first.kind != GroupKind::Scatter &&
                                      !isTableKernel(first) && !grid.runsDownFirst &&
                                      grid.blocks > 2 * grid.occupancy * gpu.multiprocessors;
    }
  }
  return wasReversed;
}

} // namespace

void alternateDirections(Program &program, const GpuTarget &gpu) {
  for (std::vector<Task> &entry : program.entries)
    alternateIn(entry, /*wasReversed=*/false, gpu);
}

Traffic &Traffic::operator+=(const Traffic &other) {
  launches += other.launches;
  flops += other.flops;
  bytes += other.bytes;
  dramBytes += other.dramBytes;
  return *this;
}

Traffic trafficOf(const Task &kernel) {
  // Of a table, only the rows that are looked up count, and of blocks only those of the piece.
  DenseSet<const Buffer *> tables;
  for (const Nest &nest : kernel.nests)
    nest.forEachOperand([&](const Operand &operand, bool) {
      auto isLookup = [](const ComputedAxis &axis) { return isa<AffineSymbolExpr>(axis.index); };
      if (isTableKernel(nest) || operand.blocks || llvm::any_of(operand.computed, isLookup))
        tables.insert(operand.view.buffer);
    });
  Traffic traffic{.launches = 1};
  for (const Use &tensor : Parameters(kernel).tensors)
    if (!tensor.view.buffer->isShared)
      traffic.bytes += (tensor.isRead && tensor.isWritten ? 2 : 1) *
                       (tables.contains(tensor.view.buffer) ? kernel.touchedBytes(tensor.view)
                                                            : tensor.view.bytes());
  for (const Nest &nest : kernel.nests)
    traffic.flops += nest.flops;
  return traffic;
}

DenseMap<const Task *, Traffic> simulateTraffic(ArrayRef<Task> entry, const GpuTarget &gpu) {
  Simulator simulator(gpu);
  simulator.run(entry);
  simulator.totals.clear();
  simulator.run(entry);
  return std::move(simulator.totals);
}

} // namespace voltaic::cuda
