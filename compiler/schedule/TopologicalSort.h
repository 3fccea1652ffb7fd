// The topological sort of all planning. Its result depends on nothing but program order.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>

#include <vector>

namespace voltaic::schedule {

/// For each item, the items that must come before it. They must form no cycle.
using Prerequisites = std::vector<llvm::SmallVector<int>>;

/// Lists the items in the order of `wanted`, each right after its unlisted prerequisites.
inline std::vector<int> topologicalSort(const Prerequisites &prerequisites,
                                        llvm::ArrayRef<int> wanted) {
  std::vector<int> order;
  std::vector<bool> seen(prerequisites.size());
  llvm::SmallVector<std::pair<int, size_t>> path;
  auto enter = [&](int item) {
    if (!seen[item])
      path.emplace_back(item, 0);
    seen[item] = true;
  };
  for (int root : wanted) {
    enter(root);
    while (!path.empty()) {
      auto &[item, next] = path.back();
      if (next < prerequisites[item].size()) {
        enter(prerequisites[item][next++]);
      } else {
        order.push_back(item);
        path.pop_back();
      }
    }
  }
  return order;
}

} // namespace voltaic::schedule
