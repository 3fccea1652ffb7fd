#include "test/standin/driver/Graph.h"

#include "test/standin/driver/Handles.h"
#include "test/standin/kernel/Order.h"

#include <algorithm>
#include <queue>

namespace voltaic::standin {

using rt::cuda::NodeHandle;

NodeHandle Graph::add(Launch launch, std::span<const NodeHandle> after) {
  std::set<unsigned> predecessors;
  for (const NodeHandle handle : after) {
    if (!indices.contains(handle))
      fail(kInvalidValue, "{} is not a node of this graph", static_cast<void *>(handle));
    if (!predecessors.insert(indices.at(handle)).second)
      fail(kInvalidValue, "node {} is named twice as a dependency", indices.at(handle));
  }
  for (const unsigned predecessor : predecessors)
    nodes[predecessor].successors.push_back(nodes.size());

  const auto handle = std::bit_cast<NodeHandle>(nextHandleNumber());
  indices[handle] = nodes.size();
  nodes.push_back({.launch = std::move(launch), .predecessorCount = predecessors.size()});
  return handle;
}

void Graph::addUses(const Memory &memory, std::set<const void *> &uses) const {
  for (const Node &node : nodes)
    node.launch.addUses(memory, uses);
}

// Picking at random among the ready nodes would seldom delay one for long. Instead nodes are
// demanded in some order, and each runs only once a demanded node needs it, the newest first.
std::vector<unsigned> Graph::chooseOrder() {
  std::vector<unsigned> demandedAt(nodes.size());
  Order::neverAscending(runs++).arrange(demandedAt);
  for (size_t index = nodes.size(); index-- > 0;)
    for (const unsigned successor : nodes[index].successors)
      demandedAt[index] = std::min(demandedAt[index], demandedAt[successor]);

  const auto comesLater = [&](unsigned a, unsigned b) {
    return demandedAt[a] != demandedAt[b] ? demandedAt[a] > demandedAt[b] : a < b;
  };
  std::priority_queue<unsigned, std::vector<unsigned>, decltype(comesLater)> ready(comesLater);
  for (size_t index = 0; index < nodes.size(); ++index)
    if (nodes[index].predecessorCount == 0)
      ready.push(index);

  std::vector<unsigned> order;
  std::vector<size_t> finishedPredecessors(nodes.size());
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const unsigned successor : nodes[order.back()].successors)
      if (++finishedPredecessors[successor] == nodes[successor].predecessorCount)
        ready.push(successor);
  }
  return order;
}

void Graph::run(const Memory &memory) {
  for (const unsigned index : chooseOrder())
    nodes[index].launch.run(memory);
}

} // namespace voltaic::standin
