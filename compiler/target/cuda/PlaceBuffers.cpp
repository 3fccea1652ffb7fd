// Allocates temporaries by their live ranges, in shared memory or else in the arena.
#include "compiler/schedule/Arena.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"

#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// Two blocks with this much fit into a multiprocessor of any GPU.
constexpr int64_t kSharedBytesToFill = kMaxSharedBytes / 2;

/// A kernel that reuses memory must wait for its last reader, which could otherwise run beside it.
/// So the memory of a small buffer is reused only after a few more launches.
constexpr int64_t kMaxDelayedBytes = int64_t{4} << 20;
constexpr int64_t kReuseDelay = 6;

/// The closed interval of time in which a buffer is live.
struct LiveRange {
  int64_t first = INT64_MAX;
  int64_t last = 0;
  /// The number of nests that use the buffer.
  int64_t users = 0;

  void cover(int64_t from, int64_t to) {
    first = std::min(first, from);
    last = std::max(last, to);
  }
};

using LiveRanges = llvm::MapVector<Buffer *, LiveRange>;

/// Allocates `sizeOf` bytes for each buffer that fits below `limit`, and passes the offset to
/// `place`. Returns the bytes that are needed in all.
int64_t pack(const LiveRanges &ranges, int64_t limit, function_ref<int64_t(const Buffer &)> sizeOf,
             function_ref<void(Buffer &, int64_t offset)> place) {
  auto byStart = llvm::to_vector(ranges);
  llvm::stable_sort(byStart,
                    [](const auto &a, const auto &b) { return a.second.first < b.second.first; });
  schedule::Arena arena;
  std::multimap<int64_t, int64_t> offsetsByEnd;
  for (auto [buffer, range] : byStart) {
    while (!offsetsByEnd.empty() && offsetsByEnd.begin()->first < range.first)
      arena.release(offsetsByEnd.extract(offsetsByEnd.begin()).mapped());
    auto size = static_cast<int64_t>(llvm::alignTo(sizeOf(*buffer), kLineBytes));
    if (arena.firstFit(size) > limit - size)
      continue;
    place(*buffer, offsetsByEnd.emplace(range.last, arena.allocate(size))->second);
  }
  return arena.peak();
}

/// Each temporary that `nest` uses, once.
SmallVector<Buffer *> temporariesOf(const Nest &nest) {
  SmallVector<Buffer *> buffers;
  nest.forEachOperand([&](const Operand &operand, bool) {
    if (Buffer *buffer = operand.view.buffer;
        buffer->space == schema::GpuSpace::Arena && !llvm::is_contained(buffers, buffer))
      buffers.push_back(buffer);
  });
  return buffers;
}

int64_t countLaunches(ArrayRef<Task> tasks) {
  int64_t count = 0;
  for (const Task &task : tasks)
    count += task.isLoop() ? countLaunches(task.body) : 1;
  return count;
}

class Placer {
public:
  Placer(ArrayRef<Task> entry, const GpuTarget &gpu) : entry(entry), gpu(gpu) { observe(entry); }

  /// Returns the size of the arena.
  int64_t run() && {
    placeInSharedMemory(entry);
    ranges.remove_if([](const auto &range) { return range.first->isShared; });
    for (auto &[buffer, range] : ranges)
      range.last += buffer->bytes() <= kMaxDelayedBytes ? kReuseDelay : 0;
    return pack(
        ranges, INT64_MAX, [](const Buffer &buffer) { return buffer.bytes(); },
        [](Buffer &buffer, int64_t offset) { buffer.offset = offset; });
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
      for (const Nest &nest : task.nests)
        for (Buffer *buffer : temporariesOf(nest)) {
          // What comes from outside a loop has to last through all its iterations.
          auto [from, to] =
              buffer->depth < loops.size() ? loops[buffer->depth] : std::pair(now, now);
          ranges[buffer].cover(from, to);
          ++ranges[buffer].users;
        }
      ++now;
    }
  }

  void placeInSharedMemory(ArrayRef<Task> tasks, size_t depth = 0) {
    for (const Task &task : tasks) {
      placeInSharedMemory(task.body, depth + 1);
      if (task.nests.size() < 2)
        continue;
      LiveRanges inside;
      for (auto [nest, phase] : llvm::zip_equal(task.nests, phasesOf(task)))
        for (Buffer *buffer : temporariesOf(nest)) {
          inside[buffer].cover(phase, phase);
          ++inside[buffer].users;
        }
      // A buffer qualifies if only this kernel uses it. If several nests do, one of them writes it,
      // so fusion has proved that each block keeps to its own rows.
      inside.remove_if([&](const auto &range) {
        const auto &[buffer, own] = range;
        return own.users < 2 || own.users != ranges[buffer].users || buffer->depth != depth;
      });
      Grid grid(task, gpu);
      pack(
          inside, kSharedBytesToFill - grid.scratchBytes,
          [&](const Buffer &buffer) {
            return buffer.elements / grid.rows * grid.rowsEach * buffer.elementBytes();
          },
          [&](Buffer &buffer, int64_t offset) {
            buffer.isShared = true;
            buffer.offset = grid.scratchBytes + offset;
          });
    }
  }

  ArrayRef<Task> entry;
  const GpuTarget &gpu;
  LiveRanges ranges;
  /// Time counts launches, with one iteration of each loop.
  int64_t now = 0;
  /// The first and last launch of each enclosing loop.
  SmallVector<std::pair<int64_t, int64_t>> loops;
};

} // namespace

void placeBuffers(Program &program, const GpuTarget &gpu) {
  for (const std::vector<Task> &entry : program.entries)
    program.arenaBytes.push_back(Placer(entry, gpu).run());
}

} // namespace voltaic::cuda
