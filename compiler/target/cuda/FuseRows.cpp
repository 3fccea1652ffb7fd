// Blocks cannot wait for each other, so two stages can share a kernel only if their points fall
// into rows, and what one writes in a row is touched by the other in that row alone.
#include "compiler/schedule/Ordering.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// Bound a kernel's code and its parameters.
constexpr size_t kMostStages = 32;
constexpr size_t kMostOperands = 400;
/// A fused stage runs early, so its results wait longer. From further off than this many tasks,
/// that would undo a recomputation, such as that of attention's scores.
constexpr int kFurthestProducer = 32;

/// The leading parallel loops of `stage` that number `rows` rows, if it has such.
std::optional<Axis> rowsOf(const Stage &stage, int64_t rows) {
  Axis axis = stage.points();
  while (axis.size() > rows) {
    axis.loops.pop_back();
    axis.sizes.pop_back();
  }
  return axis.size() == rows ? std::optional(axis) : std::nullopt;
}

/// A block multiplies some rows of one left factor by the whole right one. `period` is the rows of
/// a left factor, on which a kernel's products have to agree.
bool productHasRows(const Stage &stage, const Axis &rows, int64_t &period) {
  Product product = *Product::of(stage);
  auto leading = llvm::concat<const int64_t>(product.batch.loops, product.left.lines.loops);
  int64_t earlier = std::exchange(period, product.rows());
  return !stage.storesChains && llvm::equal(leading, rows.loops) &&
         (earlier == 0 || earlier == period);
}

bool fallsIntoRows(ArrayRef<Stage> stages, int64_t rows) {
  struct Use {
    const Stage *stage;
    const View *view;
    bool isWritten = false;
    bool isHandedOn = false;
    bool staysInRow = true;
  };
  DenseMap<const Buffer *, Use> uses;
  int64_t period = 0;
  for (const Stage &stage : stages) {
    std::optional<Axis> axis = rowsOf(stage, rows);
    if (!axis || stage.kind == Stage::Kind::Scatter ||
        (stage.kind == Stage::Kind::Product && !productHasRows(stage, *axis, period)))
      return false;
    stage.forEachOperand([&](const Operand &operand, bool writes) {
      const View &view = operand.view;
      Use &use = uses.try_emplace(view.buffer, Use{&stage, &view}).first->second;
      use.isWritten |= writes;
      use.isHandedOn |= use.stage != &stage;
      // The first and the last row stay inside the view, so each stays inside its share.
      use.staysInRow &= rows == 1 || (view == *use.view && view.elements % rows == 0 &&
                                      axis->uniformStep(operand) == view.elements / rows);
    });
  }
  return llvm::all_of(llvm::make_second_range(uses), [](const Use &use) {
    return use.staysInRow || !use.isWritten || !use.isHandedOn;
  });
}

/// The most rows into which `stages` fall, or 0.
int64_t mostRows(ArrayRef<Stage> stages) {
  Axis axis = stages.front().points();
  while (!fallsIntoRows(stages, axis.size())) {
    if (axis.sizes.empty())
      return 0;
    axis.sizes.pop_back();
  }
  return axis.size();
}

class RowFuser {
public:
  RowFuser(std::vector<Task> tasks, const Card &card) : card(card) {
    for (Task &task : tasks)
      nodes.push_back({std::move(task), static_cast<int>(nodes.size())});
    readerCounts = countReaders();
  }

  std::vector<Task> run() && {
    for (int node : llvm::seq<int>(nodes.size()))
      for (auto [producer, elements] : connect(node))
        if (int owner = ownerOf(producer); owner != node)
          tryToAbsorb(node, owner, elements);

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
    for (int node : schedule::orderByNeed(prerequisites, wanted))
      tasks.push_back(std::move(nodes[node].task));
    return tasks;
  }

private:
  struct Node {
    Task task;
    /// A later node that has absorbed this one, or else itself.
    int owner;
    /// The longest run of unfused tasks that it waits for.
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

  /// Makes `node` wait for all that it must. Returns the producers that it might absorb, with the
  /// elements that each hands it.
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
          producers[*history.writer] += operand.view.elements;
      }
      if (!writes)
        return history.readers.push_back(node);
      for (int reader : std::exchange(history.readers, {}))
        if (reader != node)
          waitFor(reader);
      history.writer = node;
    });
    // What could have run much earlier, such as a schedule's rate, stays apart if others need it.
    producers.remove_if([&](const std::pair<int, int64_t> &producer) {
      return node - producer.first > kFurthestProducer ||
             (nodes[producer.first].level + 1 < nodes[node].level &&
              readerCounts.lookup(producer.first) != 1);
    });
    return SmallVector<std::pair<int, int64_t>>(llvm::reverse(producers));
  }

  bool hasDetour(int from, int to) const {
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

  void tryToAbsorb(int node, int producer, int64_t elements) {
    const Task &first = nodes[producer].task;
    const Task &second = nodes[node].task;
    if (first.isLoop() || second.isLoop() ||
        first.stages.size() + second.stages.size() > kMostStages)
      return;
    Task both{first.stages};
    llvm::append_range(both.stages, second.stages);
    size_t operands = 0;
    both.forEachOperand([&](const Operand &, bool) { ++operands; });
    both.rows = operands <= kMostOperands ? mostRows(both.stages) : 0;
    if (both.rows == 0 || hasDetour(producer, node) ||
        Grid(both, card).cycles >
            Grid(first, card).cycles + Grid(second, card).cycles + handOverCycles(elements, card))
      return;
    nodes[node].task = std::move(both);
    nodes[node].successors.insert_range(nodes[producer].successors);
    nodes[producer].owner = node;
  }

  /// For each task, how many others read what it writes.
  DenseMap<int, int> countReaders() const {
    DenseMap<const Buffer *, int> writers;
    DenseSet<std::pair<int, int>> edges;
    DenseMap<int, int> counts;
    for (const Node &node : nodes)
      node.task.forEachOperand([&](const Operand &operand, bool writes) {
        if (writes)
          writers[operand.view.buffer] = node.owner;
        else if (auto writer = writers.find(operand.view.buffer); writer != writers.end())
          counts[writer->second] += edges.insert({writer->second, node.owner}).second ? 1 : 0;
      });
    return counts;
  }

  const Card &card;
  std::vector<Node> nodes;
  DenseMap<int, int> readerCounts;
  DenseMap<const Buffer *, History> histories;
};

void fuseIn(std::vector<Task> &tasks, const Card &card) {
  for (Task &task : tasks)
    fuseIn(task.body, card);
  tasks = RowFuser(std::move(tasks), card).run();
}

} // namespace

void fuseRows(Program &program, const Card &card) {
  for (std::vector<Task> &entry : program.entries)
    fuseIn(entry, card);
}

} // namespace voltaic::cuda
