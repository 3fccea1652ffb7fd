#include "compiler/schedule/Arena.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"

#include <llvm/ADT/MapVector.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// Two blocks with this much fit into a multiprocessor of any card.
constexpr int64_t kSharedFloatsToFill = kMostSharedFloats / 2;

/// A kernel that reuses memory has to wait for its last reader, which could otherwise have run
/// beside it. So buffers of up to 4 MiB rest for a few launches.
constexpr int64_t kMostElementsAtRest = int64_t{1} << 20;
constexpr int64_t kLaunchesOfRest = 6;

/// Both ends belong to it.
struct Life {
  int64_t first = INT64_MAX;
  int64_t last = 0;
  /// The stages that use the buffer.
  int64_t users = 0;

  void cover(int64_t from, int64_t to) {
    first = std::min(first, from);
    last = std::max(last, to);
  }
};

using Lives = llvm::MapVector<Buffer *, Life>;

/// Gives each buffer `sizeOf` it in an arena, unless that would reach past `limit`. Tells `place`.
int64_t pack(const Lives &lives, int64_t limit, function_ref<int64_t(const Buffer &)> sizeOf,
             function_ref<void(Buffer &, int64_t offset)> place) {
  auto byBirth = llvm::to_vector(lives);
  llvm::stable_sort(byBirth,
                    [](const auto &a, const auto &b) { return a.second.first < b.second.first; });
  schedule::Arena arena;
  std::multimap<int64_t, int64_t> offsetsByEnd;
  for (auto [buffer, life] : byBirth) {
    while (!offsetsByEnd.empty() && offsetsByEnd.begin()->first < life.first)
      arena.release(offsetsByEnd.extract(offsetsByEnd.begin()).mapped());
    auto size = static_cast<int64_t>(llvm::alignTo(sizeOf(*buffer), kLineElements));
    if (arena.firstFit(size) > limit - size)
      continue;
    place(*buffer, offsetsByEnd.emplace(life.last, arena.allocate(size))->second);
  }
  return arena.peak();
}

/// Each temporary that `stage` uses, once.
SmallVector<Buffer *> temporariesOf(const Stage &stage) {
  SmallVector<Buffer *> buffers;
  stage.forEachOperand([&](const Operand &operand, bool) {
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
  Placer(ArrayRef<Task> entry, const Card &card) : entry(entry), card(card) { observe(entry); }

  /// Returns the size of the arena.
  int64_t run() && {
    share(entry);
    lives.remove_if([](const auto &life) { return life.first->isShared; });
    for (auto &[buffer, life] : lives)
      life.last += buffer->elements <= kMostElementsAtRest ? kLaunchesOfRest : 0;
    return pack(
        lives, INT64_MAX, [](const Buffer &buffer) { return buffer.elements; },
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
      for (const Stage &stage : task.stages)
        for (Buffer *buffer : temporariesOf(stage)) {
          // What comes from outside a loop has to last through all its turns.
          auto [from, to] =
              buffer->depth < loops.size() ? loops[buffer->depth] : std::pair(now, now);
          lives[buffer].cover(from, to);
          ++lives[buffer].users;
        }
      ++now;
    }
  }

  void share(ArrayRef<Task> tasks, size_t depth = 0) {
    for (const Task &task : tasks) {
      share(task.body, depth + 1);
      if (task.stages.size() < 2)
        continue;
      Lives inside;
      for (auto [stage, phase] : llvm::zip_equal(task.stages, phasesOf(task)))
        for (Buffer *buffer : temporariesOf(stage)) {
          inside[buffer].cover(phase, phase);
          ++inside[buffer].users;
        }
      // One that several stages use is written by one of them, and so stays in its rows.
      inside.remove_if([&](const auto &life) {
        const auto &[buffer, own] = life;
        return own.users < 2 || own.users != lives[buffer].users || buffer->depth != depth;
      });
      Grid grid(task, card);
      pack(
          inside, kSharedFloatsToFill - grid.scratchFloats,
          [&](const Buffer &buffer) { return buffer.elements / grid.rows * grid.rowsEach; },
          [&](Buffer &buffer, int64_t offset) {
            buffer.isShared = true;
            buffer.offset = grid.scratchFloats + offset;
          });
    }
  }

  ArrayRef<Task> entry;
  const Card &card;
  Lives lives;
  /// Time counts launches, with one turn of each loop.
  int64_t now = 0;
  /// The first and last launch of each enclosing loop.
  SmallVector<std::pair<int64_t, int64_t>> loops;
};

} // namespace

void placeBuffers(Program &program, const Card &card) {
  for (const std::vector<Task> &entry : program.entries)
    program.arenaElements.push_back(Placer(entry, card).run());
}

} // namespace voltaic::cuda
