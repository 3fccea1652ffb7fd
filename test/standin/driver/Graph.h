// Launches, and the edges that say which must come first.
#pragma once

#include "test/standin/driver/Launch.h"

namespace voltaic::standin {

class Graph {
public:
  rt::cuda::NodeHandle add(Launch launch, std::span<const rt::cuda::NodeHandle> after);

  void addUses(const Memory &memory, std::set<const void *> &uses) const;
  /// Each run takes another of the orders that the edges allow.
  void run(const Memory &memory);

private:
  struct Node {
    Launch launch;
    /// All are newer than this node.
    std::vector<unsigned> successors = {};
    size_t predecessorCount = 0;
  };

  std::vector<unsigned> chooseOrder();

  std::vector<Node> nodes;
  std::map<rt::cuda::NodeHandle, unsigned> indices;
  uint64_t runs = 0;
};

} // namespace voltaic::standin
