#include "compiler/plan/Partition.h"

#include <llvm/ADT/BitVector.h>

using namespace mlir;

namespace voltaic::plan {
namespace {

using vt::kNoLoop;
using vt::Loops;

/// Bounds the size of a kernel, as LLVM's time grows faster than its input.
constexpr size_t kMostNodesInGroup = 1024;

/// Axis `i` runs along `loops[i]`, unless it has size 1.
Loops withoutUnitAxes(ArrayRef<int64_t> shape, ArrayRef<int64_t> loops) {
  Loops result;
  for (auto [size, loop] : llvm::zip_equal(shape, loops))
    result.push_back(size == 1 ? kNoLoop : loop);
  return result;
}

Loops firstLoops(ArrayRef<int64_t> shape) {
  return withoutUnitAxes(shape, llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))));
}

SmallVector<int64_t, 4> longSizes(ArrayRef<int64_t> shape) {
  return llvm::to_vector<4>(llvm::make_filter_range(shape, [](int64_t size) { return size != 1; }));
}

int64_t countLoops(ArrayRef<int64_t> loops) {
  return std::ssize(loops) - llvm::count(loops, kNoLoop);
}

bool isIndexMap(vt::ReshapeOp reshape) {
  return longSizes(vt::shapeOf(reshape.getInput())) == longSizes(vt::shapeOf(reshape));
}

/// The loops of the input of `view`, if that is a view which only renames loops.
std::optional<Loops> loopsOfInput(Operation *view, ArrayRef<int64_t> loops) {
  if (!isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp>(view))
    return std::nullopt;
  ArrayRef<int64_t> shape = vt::shapeOf(view->getOperand(0));
  Loops result(shape.size(), kNoLoop);
  if (auto broadcast = dyn_cast<vt::BroadcastOp>(view)) {
    for (auto [axis, target] : llvm::enumerate(broadcast.getAxes()))
      result[axis] = loops[target];
  } else if (auto transpose = dyn_cast<vt::TransposeOp>(view)) {
    for (auto [axis, source] : llvm::enumerate(transpose.getAxes()))
      result[source] = loops[axis];
  } else {
    if (!isIndexMap(cast<vt::ReshapeOp>(view)))
      return std::nullopt;
    auto named = llvm::make_filter_range(loops, [](int64_t loop) { return loop != kNoLoop; });
    auto next = named.begin();
    for (auto [size, loop] : llvm::zip(shape, result))
      if (size != 1)
        loop = *next++;
  }
  return withoutUnitAxes(shape, result);
}

class NodeCollector {
public:
  std::vector<Node> collect(Block &block) {
    for (Operation &op : block) {
      auto reshape = dyn_cast<vt::ReshapeOp>(op);
      if (isa<vt::ElementwiseOp, vt::ReduceOp, vt::ContractOp>(op))
        addComputation(&op);
      else if (reshape && !isIndexMap(reshape))
        producers[reshape] = {addStore(op.getOpOperand(0)), true};
      else if (isa<func::ReturnOp>(op))
        for (OpOperand &result : op.getOpOperands())
          addStore(result);
    }
    return std::move(nodes);
  }

private:
  Read read(Value value, Loops loops) {
    while (std::optional<Loops> next = loopsOfInput(value.getDefiningOp(), loops)) {
      loops = *next;
      value = value.getDefiningOp()->getOperand(0);
    }
    auto [producer, fromMemory] = producers.lookup_or(value, std::pair(kNone, false));
    return {value, loops, producer, fromMemory};
  }

  int add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<int>(nodes.size()) - 1;
  }

  int addStore(OpOperand &operand) {
    if (isa<BlockArgument>(operand.get()))
      return kNone;
    Node node;
    node.stored = &operand;
    llvm::append_range(node.shape, vt::shapeOf(operand.get()));
    node.reads.push_back(read(operand.get(), firstLoops(node.shape)));
    return add(std::move(node));
  }

  void readOperand(Node &node, Value operand, ArrayRef<int64_t> loops) {
    node.reads.push_back(read(operand, withoutUnitAxes(vt::shapeOf(operand), loops)));
  }

  void describeReduction(Node &node, vt::ReduceOp reduce) {
    Loops loops;
    int64_t kept = 0;
    for (auto [axis, size] : llvm::enumerate(vt::shapeOf(reduce.getInput()))) {
      bool isSummed = llvm::is_contained(reduce.getAxes(), axis);
      loops.push_back(isSummed ? std::ssize(node.shape) + std::ssize(node.summed) : kept++);
      if (isSummed)
        node.summed.push_back(size);
    }
    readOperand(node, reduce.getInput(), loops);
  }

  void addComputation(Operation *op) {
    Node node;
    node.op = op;
    llvm::append_range(node.shape,
                       vt::shapeOf(node.isFlag() ? op->getOperand(0) : op->getResult(0)));
    if (auto contract = dyn_cast<vt::ContractOp>(op)) {
      SmallVector<int64_t> sizes = contract.getLoopSizes();
      llvm::append_range(node.summed, llvm::drop_begin(sizes, node.shape.size()));
      readOperand(node, contract.getLhs(), contract.getLhsLoops());
      readOperand(node, contract.getRhs(), contract.getRhsLoops());
    } else if (isa<vt::ReduceOp>(op) && !node.isFlag()) {
      describeReduction(node, cast<vt::ReduceOp>(op));
    } else {
      for (Value operand : op->getOperands())
        node.reads.push_back(read(operand, firstLoops(node.shape)));
    }
    // What remains is the count of live rows.
    for (OpOperand &live : op->getOpOperands().drop_front(node.reads.size()))
      node.reads.push_back({live.get(), {}, addStore(live), true});
    bool isFlag = node.isFlag();
    producers[op->getResult(0)] = {add(std::move(node)), isFlag};
  }

  std::vector<Node> nodes;
  DenseMap<Value, std::pair<int, bool>> producers;
};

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

    bool inTerm() const { return user->inTerm || user->isMain(); }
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
    groups.emplace_back().sizes = longSizes(nodes[index].shape);
    place(index, static_cast<int>(groups.size()) - 1, loops);
  }

  bool visitsEachPointOnce(const Use &use) const {
    const Group &group = groups[use.user->group];
    size_t loops = group.sizes.size();
    if (use.inTerm())
      loops += longSizes(nodes[group.main].summed).size();
    return !use.read->fromMemory && countLoops(use.read->loops) == static_cast<int64_t>(loops);
  }

  /// Moves a node into the one group and region that uses it, if there is such a place.
  bool joinUsers(int index) {
    if (uses[index].empty())
      return false;
    const Use &first = uses[index].front();
    auto agrees = [&](const Use &use) {
      return use.user->group == first.user->group && use.inTerm() == first.inTerm() &&
             use.groupLoops() == first.groupLoops() && visitsEachPointOnce(use);
    };
    const Group &group = groups[first.user->group];
    if (!llvm::all_of(uses[index], agrees) || group.nodes.size() >= kMostNodesInGroup)
      return false;
    if (nodes[index].isMain() && group.main != kNone)
      return false;
    // The inner loop of a contraction has no registers to spare.
    if (first.inTerm() && isa<vt::ContractOp>(nodes[group.main].op))
      return false;
    nodes[index].inTerm = first.inTerm();
    place(index, first.user->group, first.groupLoops());
    return true;
  }

  /// Whether `consumer` depends on `producer` by way of a third group.
  bool hasDetour(int producer, int consumer) const {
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
    if (use.inTerm() || !visitsEachPointOnce(use))
      return std::nullopt;
    Loops pairing(groups[use.user->group].sizes.size());
    for (auto [own, theirs] : llvm::zip(use.groupLoops(), nodes[use.read->producer].groupLoops))
      if (own != kNoLoop)
        pairing[own] = theirs;
    return pairing;
  }

  /// Joins two groups across `use`, which gives a group several results.
  void mergeAlong(const Use &use) {
    int producer = nodes[use.read->producer].group;
    int consumer = use.user->group;
    if (producer == consumer ||
        (groups[producer].main != kNone && groups[consumer].main != kNone) ||
        groups[producer].nodes.size() + groups[consumer].nodes.size() > kMostNodesInGroup)
      return;
    std::optional<Loops> pairing = pairLoops(use);
    if (!pairing)
      return;
    for (int node : groups[consumer].nodes)
      for (const Read &read : nodes[node].reads)
        if (read.producer != kNone && nodes[read.producer].group == producer &&
            pairLoops({&nodes[node], &read}) != pairing)
          return;
    if (hasDetour(producer, consumer))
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

Loops Node::toGroup(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector<4>(
      loops, [&](int64_t loop) { return loop == kNoLoop ? kNoLoop : groupLoops[loop]; });
}

Loops Node::resultLoops() const {
  return isFlag() ? Loops() : Loops(ArrayRef(groupLoops).take_front(shape.size()));
}

bool Node::isFlag() const {
  auto reduce = dyn_cast_if_present<vt::ReduceOp>(op);
  return reduce && reduce.getKind() == vt::Reduction::Any;
}

Partition partition(func::FuncOp function) {
  return Partitioner(NodeCollector().collect(function.front())).run();
}

} // namespace voltaic::plan
