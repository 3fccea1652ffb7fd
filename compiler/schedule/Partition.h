// Decides which ops of a function share a kernel.
#pragma once

#include "compiler/schedule/Nodes.h"

namespace voltaic::schedule {

struct Group {
  llvm::SmallVector<int64_t, 4> sizes;
  int main = kNone;
  /// The indices of its nodes, in program order.
  std::vector<int> nodes;
};

struct Partition {
  std::vector<Node> nodes;
  /// A group that was merged into another has no nodes.
  std::vector<Group> groups;
};

Partition partition(mlir::Block &block);

} // namespace voltaic::schedule
