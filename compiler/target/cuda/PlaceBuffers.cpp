// Allocates temporaries by their live ranges, in the arena and in shared memory.
#include "compiler/schedule/Arena.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"

#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// A kernel that reuses memory must wait for its last reader, which could otherwise run beside it.
/// So the memory of a small buffer is reused only after a few more launches.
constexpr int64_t kMaxDelayedBytes = int64_t{4} << 20;
constexpr int64_t kReuseDelay = 6;

/// The closed interval of time in which a buffer is live.
struct LiveRange {
  int64_t first = INT64_MAX;
  int64_t last = 0;

  void cover(int64_t from, int64_t to) {
    first = std::min(first, from);
    last = std::max(last, to);
  }
};

using LiveRanges = llvm::MapVector<Buffer *, LiveRange>;

/// Gives an offset to each buffer that fits below `limit`, and adds the others to `misfits`.
/// Returns the bytes that are needed in all.
int64_t pack(const LiveRanges &ranges, int64_t limit, SmallVectorImpl<Buffer *> &misfits) {
  auto byStart = llvm::to_vector(ranges);
  llvm::stable_sort(byStart,
                    [](const auto &a, const auto &b) { return a.second.first < b.second.first; });
  schedule::Arena arena;
  std::multimap<int64_t, int64_t> offsetsByEnd;
  for (auto [buffer, range] : byStart) {
    while (!offsetsByEnd.empty() && offsetsByEnd.begin()->first < range.first)
      arena.release(offsetsByEnd.extract(offsetsByEnd.begin()).mapped());
    auto size = static_cast<int64_t>(llvm::alignTo(buffer->bytes(), kLineBytes));
    if (arena.firstFit(size) > limit - size)
      misfits.push_back(buffer);
    else
      buffer->offset = offsetsByEnd.emplace(range.last, arena.allocate(size))->second;
  }
  return arena.peak();
}

int64_t countLaunches(ArrayRef<Task> tasks) {
  int64_t count = 0;
  for (const Task &task : tasks)
    count += task.isLoop() ? countLaunches(task.body) : 1;
  return count;
}

class Placer {
public:
  explicit Placer(ArrayRef<Task> entry) { observe(entry); }

  /// Returns the size of the arena.
  int64_t run() && {
    for (auto &[buffer, range] : ranges)
      range.last += buffer->bytes() <= kMaxDelayedBytes ? kReuseDelay : 0;
    SmallVector<Buffer *> none;
    return pack(ranges, INT64_MAX, none);
  }

private:
  void observe(ArrayRef<Task> tasks) {
    for (const Task &task : tasks) {
      if (task.isLoop()) {
        loops.emplace_back(now, now + countLaunches(task.body) - 1);
        observe(task.body);
        loops.pop_back();
        continue;
      }
      task.forEachOperand([&](const Operand &operand, bool) {
        Buffer *buffer = operand.view.buffer;
        if (buffer->space != schema::GpuSpace::Arena || buffer->isShared)
          return;
        // What comes from outside a loop has to last through all its iterations.
        auto [from, to] = buffer->depth < loops.size() ? loops[buffer->depth] : std::pair(now, now);
        ranges[buffer].cover(from, to);
      });
      ++now;
    }
  }

  LiveRanges ranges;
  /// Time counts launches, with one iteration of each loop.
  int64_t now = 0;
  /// The first and last launch of each enclosing loop.
  SmallVector<std::pair<int64_t, int64_t>> loops;
};

/// The live ranges of a kernel's tiles. Time counts its barriers.
LiveRanges tileRangesOf(const Task &kernel, ArrayRef<int64_t> phases) {
  DenseMap<const Operation *, LiveRange> stripLoops;
  for (auto [nest, phase] : llvm::zip_equal(kernel.nests, phases))
    stripLoops[nest.stripLoop].cover(phase, phase);
  LiveRanges ranges;
  for (auto [nest, phase] : llvm::zip_equal(kernel.nests, phases))
    nest.forEachOperand([&](const Operand &operand, bool) {
      Buffer *buffer = operand.view.buffer;
      if (!buffer->isShared)
        return;
      ranges[buffer].cover(phase, phase);
      if (nest.stripLoop && !buffer->isInStrip)
        ranges[buffer].cover(stripLoops[nest.stripLoop].first, stripLoops[nest.stripLoop].last);
      if (operand.isFlag)
        ranges[buffer].cover(0, phases.back());
    });
  return ranges;
}

/// Whether `result` of nest number `index` can replace the tile of `input` element by element.
bool canReplace(const Task &kernel, ArrayRef<int64_t> phases, size_t index, const Operand &input,
                const Operand &result) {
  const Buffer &old = *input.view.buffer;
  const Buffer &fresh = *result.view.buffer;
  if (!old.isShared || !fresh.isShared || result.isFlag || old.type != fresh.type ||
      old.elements != fresh.elements || old.isInStrip != fresh.isInStrip ||
      (kernel.nests[index].stripLoop && !old.isInStrip) || input.strides != result.strides ||
      input.start != 0 || !input.computed.empty())
    return false;
  bool isLastUse = true;
  for (auto [nest, phase] : llvm::zip_equal(kernel.nests, phases))
    if (phase >= phases[index])
      nest.forEachOperand([&](const Operand &other, bool) {
        isLastUse &= other.view.buffer != &old || &other == &input;
      });
  return isLastUse;
}

} // namespace

SmallVector<Buffer *> placeTiles(Task &kernel, int64_t limit) {
  const SmallVector<int64_t> phases = phasesOf(kernel);
  LiveRanges ranges = tileRangesOf(kernel, phases);
  // For each tile that takes over the memory of others, the first of them.
  llvm::MapVector<Buffer *, Buffer *> owners;
  for (auto [index, nest] : llvm::enumerate(kernel.nests))
    for (const Operand &input : nest.inputs)
      for (const Operand &result : nest.results)
        if (Buffer *fresh = result.view.buffer;
            !owners.contains(fresh) && canReplace(kernel, phases, index, input, result)) {
          Buffer *earlier = owners.lookup(input.view.buffer);
          Buffer *owner = owners[fresh] = earlier ? earlier : input.view.buffer;
          ranges[owner].cover(ranges[fresh].first, ranges[fresh].last);
          ranges.erase(fresh);
          break;
        }

  SmallVector<Buffer *> misfits;
  kernel.tileBytes = pack(ranges, limit, misfits);
  for (auto [buffer, owner] : owners) {
    buffer->offset = owner->offset;
    if (llvm::is_contained(misfits, owner))
      misfits.push_back(buffer);
  }
  for (Buffer *buffer : misfits)
    buffer->isShared = false;
  return misfits;
}

void placeBuffers(Program &program) {
  for (const std::vector<Task> &entry : program.entries)
    program.arenaBytes.push_back(Placer(entry).run());
}

} // namespace voltaic::cuda
