#include "compiler/schedule/Partition.h"

#include "compiler/schedule/OneDnn.h"

#include <llvm/ADT/BitVector.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::kNoLoop;
using vt::Loops;

/// Bounds the size of a kernel, as LLVM's time grows faster than its input.
constexpr size_t kMaxNodesInGroup = 1024;

SmallVector<int64_t, 4> nonUnitSizes(ArrayRef<int64_t> shape) {
  return llvm::filter_to_vector<4>(shape, [](int64_t size) { return size != 1; });
}

int64_t countLoops(ArrayRef<int64_t> loops) {
  return std::ssize(loops) - llvm::count(loops, kNoLoop);
}

/// Fusion never recomputes a value, so a node joins another's group only where the two run over
/// the same points, one to one.
class Partitioner {
public:
  explicit Partitioner(std::vector<Node> collected) : nodes(std::move(collected)) {
    uses.resize(nodes.size());
    for (Node &node : nodes)
      for (const Read &read : node.reads)
        if (read.producer != kNone)
          uses[read.producer].push_back({&node, &read});
  }

  Partition run() && {
    for (int node : llvm::reverse(llvm::seq<int>(nodes.size())))
      if (!joinUsers(node))
        startGroup(node);
    for (Node &node : nodes)
      for (const Read &read : node.reads)
        if (read.producer != kNone)
          mergeAlong({&node, &read});
    for (Group &group : groups)
      llvm::sort(group.nodes);
    return {std::move(nodes), std::move(groups)};
  }

private:
  struct Use {
    const Node *user;
    const Read *read;

    bool inPrologue() const { return user->inPrologue || user->isMain(); }
    Loops groupLoops() const { return user->toGroup(read->loops); }
  };

  void place(int index, int group, Loops loops) {
    Node &node = nodes[index];
    node.group = group;
    node.groupLoops = std::move(loops);
    for (int64_t summed : llvm::seq<int64_t>(std::ssize(node.summed)))
      node.groupLoops.push_back(std::ssize(groups[group].sizes) + summed);
    if (node.isMain())
      groups[group].main = index;
    groups[group].nodes.push_back(index);
  }

  void startGroup(int index) {
    Loops loops;
    int64_t next = 0;
    for (int64_t size : nodes[index].shape)
      loops.push_back(size == 1 ? kNoLoop : next++);
    groups.emplace_back().sizes = nonUnitSizes(nodes[index].shape);
    place(index, static_cast<int>(groups.size()) - 1, loops);
  }

  bool visitsEachPointOnce(const Use &use) const {
    const Group &group = groups[use.user->group];
    if (use.read->fromMemory)
      return false;
    size_t loops = group.sizes.size();
    if (use.inPrologue())
      loops += nonUnitSizes(nodes[group.main].summed).size();
    return countLoops(use.read->loops) == static_cast<int64_t>(loops);
  }

  /// Moves a node into the one group and region that uses it, if there is such a place.
  bool joinUsers(int index) {
    if (uses[index].empty() || callsLibrary(nodes[index].op))
      return false;
    const Use &first = uses[index].front();
    auto agrees = [&](const Use &use) {
      return use.user->group == first.user->group && use.inPrologue() == first.inPrologue() &&
             use.groupLoops() == first.groupLoops() && visitsEachPointOnce(use);
    };
    const Group &group = groups[first.user->group];
    if (!llvm::all_of(uses[index], agrees) || group.nodes.size() >= kMaxNodesInGroup)
      return false;
    if (nodes[index].isMain() && group.main != kNone)
      return false;
    // The inner loop of a contraction has no registers to spare.
    if (first.inPrologue() && nodes[group.main].hasFactors())
      return false;
    nodes[index].inPrologue = first.inPrologue();
    place(index, first.user->group, first.groupLoops());
    return true;
  }

  /// Whether `consumer` depends on `producer` through a third group, so that they cannot merge.
  bool wouldCreateCycle(int producer, int consumer) const {
    llvm::BitVector seen(groups.size());
    SmallVector<int> pending{consumer};
    while (!pending.empty()) {
      int group = pending.pop_back_val();
      for (int node : groups[group].nodes)
        for (const Read &read : nodes[node].reads) {
          int next = read.producer == kNone ? group : nodes[read.producer].group;
          if (next == producer && group != consumer)
            return true;
          if (next != producer && next != group && !seen.test(next)) {
            seen.set(next);
            pending.push_back(next);
          }
        }
    }
    return false;
  }

  /// For each loop of the user's group, the loop of the producer's that `use` pairs it with.
  std::optional<Loops> pairLoops(const Use &use) const {
    if (use.inPrologue() || !visitsEachPointOnce(use))
      return std::nullopt;
    Loops pairing(groups[use.user->group].sizes.size());
    for (auto [own, theirs] : llvm::zip(use.groupLoops(), nodes[use.read->producer].groupLoops))
      if (own != kNoLoop)
        pairing[own] = theirs;
    return pairing;
  }

  /// Multi-output fusion: merges the groups at the two ends of `use`.
  void mergeAlong(const Use &use) {
    int producer = nodes[use.read->producer].group;
    int consumer = use.user->group;
    if (producer == consumer || callsLibrary(nodes[use.read->producer].op) ||
        (groups[producer].main != kNone && groups[consumer].main != kNone) ||
        groups[producer].nodes.size() + groups[consumer].nodes.size() > kMaxNodesInGroup)
      return;
    std::optional<Loops> pairing = pairLoops(use);
    if (!pairing)
      return;
    for (int node : groups[consumer].nodes)
      for (const Read &read : nodes[node].reads)
        if (read.producer != kNone && nodes[read.producer].group == producer &&
            pairLoops({&nodes[node], &read}) != pairing)
          return;
    if (wouldCreateCycle(producer, consumer))
      return;

    // Summed loops keep their numbers, as both groups have equally many parallel ones.
    for (int index : groups[consumer].nodes) {
      for (int64_t &loop : nodes[index].groupLoops)
        if (loop != kNoLoop && loop < std::ssize(*pairing))
          loop = (*pairing)[loop];
      nodes[index].group = producer;
      groups[producer].nodes.push_back(index);
    }
    groups[producer].main = std::max(groups[producer].main, groups[consumer].main);
    groups[consumer] = {};
  }

  std::vector<Node> nodes;
  std::vector<SmallVector<Use, 2>> uses;
  std::vector<Group> groups;
};

} // namespace

Partition partition(Block &block) { return Partitioner(collectNodes(block)).run(); }

} // namespace voltaic::schedule
