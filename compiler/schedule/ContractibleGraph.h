// An acyclic graph whose edges can be contracted, as fusion merges the kernels at their ends.
#pragma once

#include "compiler/schedule/TopologicalSort.h"

#include <llvm/ADT/SmallVectorExtras.h>

#include <climits>
#include <optional>

namespace voltaic::schedule {

/// A contraction is refused if it would close a cycle. Finding that out seldom takes a search of
/// the whole graph, for two reasons. A topological order is kept up to date, by the method of
/// Pearce and Kelly, so a search stays between the two ends. And ends that are far apart, such as
/// an activation and its gradient, are usually connected by the longest path, which is known.
class ContractibleGraph {
public:
  /// Each vertex must have a greater number than its prerequisites.
  explicit ContractibleGraph(const Prerequisites &prerequisites);

  /// Merges the vertices that hold `from` and `to`, unless a path through a third connects them.
  /// Returns whether it did.
  bool contract(int from, int to);

  /// How many vertices all searches have visited.
  size_t visits() const { return visitCount; }

private:
  using Neighbours = llvm::SmallVector<int, 4>;
  struct Vertex {
    /// The vertex that has absorbed this one, or else itself.
    int owner;
    /// Its place in the topological order.
    int rank;
    Neighbours predecessors = {};
    Neighbours successors = {};
    /// The first place on `longestPath` that it leads to, and the last that leads to it.
    int firstAfter = INT_MAX;
    int lastBefore = -1;
    /// The number of the last search that reached it.
    size_t search = 0;
  };

  void markLongestPath();
  int ownerOf(int vertex);
  bool areConnectedByLongestPath(int from, int to);
  /// The vertices that `start` reaches before the order passes `end`, sorted by rank. Nothing if
  /// one of them reaches `end`.
  std::optional<Neighbours> findBetween(int start, int end, Neighbours Vertex::*direction);

  std::vector<Vertex> vertices;
  std::vector<int> longestPath;
  size_t searches = 0;
  size_t visitCount = 0;
};

} // namespace voltaic::schedule
