#include "compiler/schedule/Partition.h"

#include "compiler/schedule/BlockLayouts.h"
#include "compiler/schedule/ContractibleGraph.h"
#include "compiler/schedule/OneDnn.h"

#include <deque>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::kNoLoop;
using vt::Loops;

/// These bound the size of a kernel, as LLVM's time grows faster than its input. A longer sum of
/// tensors is cut into pieces, most of which are the same kernel.
constexpr size_t kMaxOpsInGroup = 1024;
constexpr size_t kMaxLoadsInGroup = 64;

/// About how many scalar ops the node becomes.
size_t scalarOpsOf(const Node &node) {
  constexpr size_t kOpsInComposite = 64;
  auto op = dyn_cast_if_present<vt::ElementwiseOp>(node.op);
  return op && !vt::isBasic(op.getKind()) ? kOpsInComposite : 1;
}

/// Each load is a tensor, and a hash that tells its windows apart.
using Loads = llvm::SmallDenseSet<std::pair<Value, uint64_t>, 8>;

void addLoad(Loads &loads, const Read &read) {
  if (read.producer != kNone ||
      !isa_and_present<vt::ConstantOp, vt::IotaOp>(read.source.getDefiningOp()))
    loads.insert(
        {read.source, read.fromMemory ? size_t{llvm::hash_combine_range(read.indices)} : 0});
}

/// Whether the two nodes are the words of one Threefry, which share nearly all their work.
bool areWordsOfOneDraw(const Node &first, const Node &second) {
  return isa_and_present<vt::Threefry0Op>(first.op) &&
         isa_and_present<vt::Threefry1Op>(second.op) &&
         llvm::equal(first.op->getOperands(), second.op->getOperands());
}

Value unmasked(Value factor) {
  while (auto mask = factor.getDefiningOp<vt::SelectOp>())
    factor = mask.getChosen();
  return factor;
}

/// Whether the two nodes quantize one tensor, which one kernel can do from a single read.
bool quantizeOneTensor(const Node &first, const Node &second) {
  return first.quantizes() && second.quantizes() &&
         unmasked(first.op->getOperand(0)) == unmasked(second.op->getOperand(0));
}

/// A quantizer's tile holds whole blocks of all its results. That takes little memory only if they
/// are few, and their terms run in at most two directions that have no loop in common.
bool fitInOneTile(SmallVector<Loops> terms) {
  constexpr size_t kMaxResults = 4;
  if (terms.size() > kMaxResults)
    return false;
  llvm::sort(terms);
  terms.erase(llvm::unique(terms), terms.end());
  return terms.size() < 2 ||
         (terms.size() == 2 && std::ranges::find_first_of(terms[0], terms[1]) == terms[0].end());
}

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
      if (!joinOtherWord(node) && !joinOtherQuantizer(node) && !joinUsers(node))
        startGroup(node);
    ContractibleGraph dependences(prerequisitesOfGroups());
    for (int node : llvm::seq<int>(nodes.size()))
      if (nodes[node].isMain())
        mergeQuantizersOf(node, dependences);
    // What only such quantizers had in common need not be stored.
    for (const auto &own : llvm::reverse(uses))
      if (!own.empty() && groups[own.front().user->group].quantizes &&
          llvm::all_of(own,
                       [&](const Use &use) { return use.user->group == own.front().user->group; }))
        mergeAlong(own.front(), dependences);
    for (Node &node : nodes)
      for (const Read &read : node.reads)
        if (read.producer != kNone)
          mergeAlong({&node, &read}, dependences);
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

  /// How much code a group has so far.
  struct Size {
    size_t ops = 0;
    Loads loads;
  };

  void place(int index, int group, Loops loops) {
    Node &node = nodes[index];
    node.group = group;
    node.groupLoops = std::move(loops);
    for (int64_t summed : llvm::seq<int64_t>(std::ssize(node.summed)))
      node.groupLoops.push_back(std::ssize(groups[group].sizes) + summed);
    if (node.isMain())
      groups[group].main = index;
    groups[group].quantizes |= node.quantizes();
    groups[group].nodes.push_back(index);
    Size &size = codeSizes[group];
    size.ops += scalarOpsOf(node);
    if (!uses[index].empty() && node.op && node.op->getNumResults() == 1)
      size.loads.erase({node.op->getResult(0), 0});
    for (const Read &read : node.reads)
      addLoad(size.loads, read);
  }

  void startGroup(int index) {
    Loops loops;
    int64_t next = 0;
    for (int64_t size : nodes[index].shape)
      loops.push_back(size == 1 ? kNoLoop : next++);
    groups.emplace_back().sizes = nonUnitSizes(nodes[index].shape);
    codeSizes.emplace_back();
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

  /// Two words that are both stored still come from one kernel.
  bool joinOtherWord(int index) {
    if (index + 1 == std::ssize(nodes) || !areWordsOfOneDraw(nodes[index], nodes[index + 1]))
      return false;
    const Node &other = nodes[index + 1];
    if (groups[other.group].nodes.size() > 1)
      return false;
    place(index, other.group, other.groupLoops);
    return true;
  }

  bool joinOtherQuantizer(int index) {
    if (index + 1 == std::ssize(nodes) || !quantizeOneTensor(nodes[index], nodes[index + 1]))
      return false;
    const Node &other = nodes[index + 1];
    SmallVector<Loops> terms = termsOfQuantizers(other.group);
    terms.push_back(termLoopsOf(nodes[index].op->getResult(0), other.groupLoops));
    if (!fitInOneTile(terms))
      return false;
    place(index, other.group, other.groupLoops);
    return true;
  }

  /// The group's loops along the terms of each of its results in blocks.
  SmallVector<Loops> termsOfQuantizers(int group) const {
    SmallVector<Loops> terms;
    if (groups[group].quantizes)
      for (int index : groups[group].nodes)
        if (nodes[index].quantizes())
          terms.push_back(termLoopsOf(nodes[index].op->getResult(0), nodes[index].groupLoops));
    return terms;
  }

  static bool hasRoomFor(const Node &node, const Size &size) {
    if (size.ops >= kMaxOpsInGroup)
      return false;
    if (size.loads.size() + node.reads.size() <= kMaxLoadsInGroup)
      return true;
    // The node's own value would not be loaded.
    Loads loads = size.loads;
    for (const Read &read : node.reads)
      addLoad(loads, read);
    return loads.size() - 1 <= kMaxLoadsInGroup;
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
    if (!llvm::all_of(uses[index], agrees) ||
        !hasRoomFor(nodes[index], codeSizes[first.user->group]))
      return false;
    if (nodes[index].isMain() && (group.main != kNone || group.quantizes))
      return false;
    // The inner loop of a contraction has no registers to spare.
    if (first.inPrologue() && nodes[group.main].hasFactors())
      return false;
    nodes[index].inPrologue = first.inPrologue();
    place(index, first.user->group, first.groupLoops());
    return true;
  }

  /// Groups were started from the last to the first, so this numbers them in a topological order.
  int vertexOf(int group) const { return static_cast<int>(groups.size()) - 1 - group; }

  Prerequisites prerequisitesOfGroups() const {
    Prerequisites prerequisites(groups.size());
    for (const Node &node : nodes)
      for (const Read &read : node.reads)
        if (read.producer != kNone && nodes[read.producer].group != node.group)
          prerequisites[vertexOf(node.group)].push_back(vertexOf(nodes[read.producer].group));
    return prerequisites;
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
  void mergeAlong(const Use &use, ContractibleGraph &dependences) {
    int producer = nodes[use.read->producer].group;
    int consumer = use.user->group;
    if (callsLibrary(nodes[use.read->producer].op) || !mayMerge(producer, consumer))
      return;
    if (std::optional<Loops> pairing = pairLoops(use))
      merge(producer, consumer, *pairing, dependences);
  }

  /// What would have been one epilogue of a product, such as the gradients of both halves of a
  /// gate, becomes one quantizer. It then reads their common inputs once.
  void mergeQuantizersOf(int product, ContractibleGraph &dependences) {
    auto readers = llvm::filter_to_vector(uses[product], [&](const Use &use) {
      return groups[use.user->group].quantizes && visitsEachPointOnce(use);
    });
    for (const Use &use : llvm::drop_begin(readers, readers.empty() ? 0 : 1)) {
      const int first = readers.front().user->group;
      const int second = use.user->group;
      if (!mayMerge(first, second) || readsFrom(first, second))
        continue;
      Loops pairing(groups[second].sizes.size());
      for (auto [own, theirs] : llvm::zip_equal(use.groupLoops(), readers.front().groupLoops()))
        if (own != kNoLoop)
          pairing[own] = theirs;
      merge(first, second, pairing, dependences);
    }
  }

  bool readsFrom(int reader, int source) const {
    return llvm::any_of(groups[reader].nodes, [&](int index) {
      return llvm::any_of(nodes[index].reads, [&](const Read &read) {
        return read.producer != kNone && nodes[read.producer].group == source;
      });
    });
  }

  bool mayMerge(int first, int second) const {
    auto excludes = [](const Group &one, const Group &other) {
      return one.main != kNone && (other.main != kNone || other.quantizes);
    };
    return first != second && !excludes(groups[first], groups[second]) &&
           !excludes(groups[second], groups[first]) &&
           codeSizes[first].ops + codeSizes[second].ops <= kMaxOpsInGroup;
  }

  /// `pairing` has the producer's loop for each of the consumer's.
  void merge(int producer, int consumer, const Loops &pairing, ContractibleGraph &dependences) {
    SmallVector<Loops> terms = termsOfQuantizers(producer);
    for (const Loops &own : termsOfQuantizers(consumer))
      terms.push_back(llvm::map_to_vector<4>(own, [&](int64_t loop) { return pairing[loop]; }));
    if (!fitInOneTile(terms))
      return;
    Loads loads = codeSizes[producer].loads;
    for (int node : groups[consumer].nodes)
      for (const Read &read : nodes[node].reads) {
        int source = read.producer == kNone ? kNone : nodes[read.producer].group;
        if (source == producer && pairLoops({&nodes[node], &read}) != pairing)
          return;
        if (source != producer && source != consumer)
          addLoad(loads, read);
      }
    if (loads.size() > kMaxLoadsInGroup ||
        !dependences.contract(vertexOf(producer), vertexOf(consumer)))
      return;

    // Summed loops keep their numbers, as both groups have equally many parallel ones.
    for (int index : groups[consumer].nodes) {
      for (int64_t &loop : nodes[index].groupLoops)
        if (loop != kNoLoop && loop < std::ssize(pairing))
          loop = pairing[loop];
      nodes[index].group = producer;
      groups[producer].nodes.push_back(index);
    }
    groups[producer].main = std::max(groups[producer].main, groups[consumer].main);
    groups[producer].quantizes |= groups[consumer].quantizes;
    groups[consumer] = {};
    codeSizes[producer] = {codeSizes[producer].ops + codeSizes[consumer].ops, std::move(loads)};
  }

  std::vector<Node> nodes;
  std::vector<SmallVector<Use, 2>> uses;
  std::vector<Group> groups;
  std::deque<Size> codeSizes;
};

} // namespace

Partition partition(Block &block) { return Partitioner(collectNodes(block)).run(); }

} // namespace voltaic::schedule
