// Blocks cannot wait for each other, so two nests can share a kernel only if their points fall
// into rows, and what one writes in a row is touched by the other in that row alone.
#include "compiler/schedule/TopologicalSort.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Tables.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// These bound the size of a kernel's code and the number of its parameters.
constexpr size_t kMaxNests = 32;
constexpr size_t kMaxOperands = 400;
/// Fusion makes a nest run earlier, so its results live longer. Across more than this many tasks,
/// that would undo a rematerialization, such as that of the scores of attention.
constexpr int kMaxProducerDistance = 32;

/// Finds the leading parallel loops of `nest` that together have `rows` points.
std::optional<Axis> rowsOf(const Nest &nest, int64_t rows) {
  Axis axis = nest.points();
  while (axis.size() > rows) {
    axis.loops.pop_back();
    axis.sizes.pop_back();
  }
  return axis.size() == rows ? std::optional(axis) : std::nullopt;
}

/// A block multiplies some rows of one left factor by the whole right one. `period` is the rows of
/// a left factor, on which a kernel's products have to agree.
bool gemmHasRows(const Nest &nest, const Axis &rows, int64_t &period) {
  Gemm gemm = *Gemm::of(nest);
  auto leading = llvm::concat<const int64_t>(gemm.batch.loops, gemm.left.lines.loops);
  int64_t earlier = std::exchange(period, gemm.rows());
  return !nest.isSplitK && llvm::equal(leading, rows.loops) && (earlier == 0 || earlier == period);
}

bool fallsIntoRows(ArrayRef<Nest> nests, int64_t rows) {
  struct Use {
    const Nest *nest;
    const View *view;
    bool isWritten = false;
    bool isHandedOn = false;
    bool staysInRow = true;
  };
  DenseMap<const Buffer *, Use> uses;
  int64_t period = 0;
  for (const Nest &nest : nests) {
    std::optional<Axis> axis = rowsOf(nest, rows);
    if (!axis || nest.kind == GroupKind::Scatter || isTableKernel(nest) ||
        (nest.isGemm && !gemmHasRows(nest, *axis, period)))
      return false;
    nest.forEachOperand([&](const Operand &operand, bool writes) {
      const View &view = operand.view;
      Use &use = uses.try_emplace(view.buffer, Use{&nest, &view}).first->second;
      use.isWritten |= writes;
      use.isHandedOn |= use.nest != &nest;
      // The first and last rows are inside the view, so at this stride no two rows overlap.
      use.staysInRow &= rows == 1 || (view == *use.view && view.elements % rows == 0 &&
                                      axis->uniformStride(operand) == view.elements / rows);
    });
  }
  return llvm::all_of(llvm::make_second_range(uses), [](const Use &use) {
    return use.staysInRow || !use.isWritten || !use.isHandedOn;
  });
}

/// The most rows into which `nests` fall, or 0.
int64_t maxRows(ArrayRef<Nest> nests) {
  Axis axis = nests.front().points();
  while (!fallsIntoRows(nests, axis.size())) {
    if (axis.sizes.empty())
      return 0;
    axis.sizes.pop_back();
  }
  return axis.size();
}

class RowFuser {
public:
  RowFuser(std::vector<Task> tasks, const GpuTarget &gpu) : gpu(gpu) {
    for (Task &task : tasks)
      nodes.push_back({std::move(task), static_cast<int>(nodes.size())});
    countReaders();
  }

  std::vector<Task> run() && {
    for (int node : llvm::seq<int>(nodes.size()))
      for (auto [producer, bytes] : connect(node))
        if (int owner = ownerOf(producer); owner != node)
          tryToAbsorb(node, owner, bytes);

    schedule::Prerequisites prerequisites(nodes.size());
    std::vector<int> wanted;
    for (auto [index, node] : llvm::enumerate(nodes)) {
      if (node.owner != static_cast<int>(index))
        continue;
      wanted.push_back(node.owner);
      for (int later : node.successors)
        if (ownerOf(later) != node.owner)
          prerequisites[ownerOf(later)].push_back(node.owner);
    }
    std::vector<Task> tasks;
    for (int node : schedule::topologicalSort(prerequisites, wanted))
      tasks.push_back(std::move(nodes[node].task));
    return tasks;
  }

private:
  struct Node {
    Task task;
    /// A later node that has absorbed this one, or else itself.
    int owner;
    /// The length of the longest path of unfused tasks that it depends on.
    int level = 0;
    llvm::SmallSetVector<int, 4> successors = {};
  };
  struct History {
    std::optional<int> writer;
    SmallVector<int> readers;
  };

  int ownerOf(int node) const {
    while (nodes[node].owner != node)
      node = nodes[node].owner;
    return node;
  }

  /// Adds the dependences of `node`. Returns the producers that it might absorb, with the bytes
  /// that each hands it.
  SmallVector<std::pair<int, int64_t>> connect(int node) {
    llvm::MapVector<int, int64_t> producers;
    auto waitFor = [&](int earlier) {
      nodes[ownerOf(earlier)].successors.insert(node);
      nodes[node].level = std::max(nodes[node].level, nodes[earlier].level + 1);
    };
    nodes[node].task.forEachOperand([&](const Operand &operand, bool writes) {
      History &history = histories[operand.view.buffer];
      if (history.writer && *history.writer != node) {
        waitFor(*history.writer);
        if (!writes)
          producers[*history.writer] += operand.view.bytes();
      }
      if (!writes)
        return history.readers.push_back(node);
      for (int reader : std::exchange(history.readers, {}))
        if (reader != node)
          waitFor(reader);
      history.writer = node;
    });
    // A shared producer that could run much earlier, such as a learning rate, stays apart.
    producers.remove_if([&](const std::pair<int, int64_t> &producer) {
      return node - producer.first > kMaxProducerDistance ||
             (nodes[producer.first].level + 1 < nodes[node].level &&
              readerCounts.lookup(producer.first) != 1);
    });
    return SmallVector<std::pair<int, int64_t>>(llvm::reverse(producers));
  }

  bool wouldCreateCycle(int from, int to) const {
    llvm::SmallSetVector<int, 16> reached;
    reached.insert(from);
    for (size_t next = 0; next < reached.size(); ++next)
      for (int later : nodes[reached[next]].successors) {
        if (ownerOf(later) != to)
          reached.insert(ownerOf(later));
        else if (next > 0)
          return true;
      }
    return false;
  }

  void tryToAbsorb(int node, int producer, int64_t bytes) {
    const Task &first = nodes[producer].task;
    const Task &second = nodes[node].task;
    if (first.isLoop() || second.isLoop() || first.nests.size() + second.nests.size() > kMaxNests)
      return;
    Task both{first.nests};
    llvm::append_range(both.nests, second.nests);
    size_t operands = 0;
    both.forEachOperand([&](const Operand &, bool) { ++operands; });
    both.rows = operands <= kMaxOperands ? maxRows(both.nests) : 0;
    if (both.rows == 0 || wouldCreateCycle(producer, node) ||
        Grid(both, gpu).cycles >
            Grid(first, gpu).cycles + Grid(second, gpu).cycles + kernelBoundaryCycles(bytes, gpu))
      return;
    nodes[node].task = std::move(both);
    nodes[node].successors.insert_range(nodes[producer].successors);
    nodes[producer].owner = node;
  }

  void countReaders() {
    DenseMap<const Buffer *, int> writers;
    DenseSet<std::pair<int, int>> edges;
    for (const Node &node : nodes)
      node.task.forEachOperand([&](const Operand &operand, bool writes) {
        if (writes)
          writers[operand.view.buffer] = node.owner;
        else if (auto writer = writers.find(operand.view.buffer); writer != writers.end())
          readerCounts[writer->second] += edges.insert({writer->second, node.owner}).second ? 1 : 0;
      });
  }

  const GpuTarget &gpu;
  std::vector<Node> nodes;
  /// For each task, how many others read what it writes.
  DenseMap<int, int> readerCounts;
  DenseMap<const Buffer *, History> histories;
};

void fuseIn(std::vector<Task> &tasks, const GpuTarget &gpu) {
  for (Task &task : tasks)
    fuseIn(task.body, gpu);
  tasks = RowFuser(std::move(tasks), gpu).run();
}

} // namespace

void fuseRows(Program &program, const GpuTarget &gpu) {
  for (std::vector<Task> &entry : program.entries)
    fuseIn(entry, gpu);
}

} // namespace voltaic::cuda
