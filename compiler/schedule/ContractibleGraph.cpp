#include "compiler/schedule/ContractibleGraph.h"

#include <llvm/ADT/Sequence.h>

namespace voltaic::schedule {

ContractibleGraph::ContractibleGraph(const Prerequisites &prerequisites) {
  vertices.reserve(prerequisites.size());
  for (int vertex : llvm::seq<int>(prerequisites.size())) {
    Neighbours &predecessors = vertices.emplace_back(Vertex{vertex, vertex}).predecessors;
    for (int earlier : prerequisites[vertex]) {
      Neighbours &successors = vertices[earlier].successors;
      if (!successors.empty() && successors.back() == vertex)
        continue;
      successors.push_back(vertex);
      predecessors.push_back(earlier);
    }
  }
  if (!vertices.empty())
    markLongestPath();
}

void ContractibleGraph::markLongestPath() {
  std::vector<int> heights(vertices.size());
  for (int vertex : llvm::reverse(llvm::seq<int>(vertices.size())))
    for (int later : vertices[vertex].successors)
      heights[vertex] = std::max(heights[vertex], heights[later] + 1);
  longestPath.push_back(static_cast<int>(llvm::max_element(heights) - heights.begin()));
  while (heights[longestPath.back()] > 0)
    longestPath.push_back(
        *llvm::max_element(vertices[longestPath.back()].successors,
                           [&](int a, int b) { return heights[a] < heights[b]; }));

  for (auto [place, vertex] : llvm::enumerate(longestPath))
    vertices[vertex].firstAfter = vertices[vertex].lastBefore = static_cast<int>(place);
  for (Vertex &vertex : vertices)
    for (int earlier : vertex.predecessors)
      vertex.lastBefore = std::max(vertex.lastBefore, vertices[earlier].lastBefore);
  for (Vertex &vertex : llvm::reverse(vertices))
    for (int later : vertex.successors)
      vertex.firstAfter = std::min(vertex.firstAfter, vertices[later].firstAfter);
}

int ContractibleGraph::ownerOf(int vertex) {
  while (vertices[vertex].owner != vertex)
    vertex = vertices[vertex].owner = vertices[vertices[vertex].owner].owner;
  return vertex;
}

// Contractions remove no path, so what was connected at the start still is.
bool ContractibleGraph::areConnectedByLongestPath(int from, int to) {
  for (int place = vertices[from].firstAfter; place <= vertices[to].lastBefore; ++place)
    if (int owner = ownerOf(longestPath[place]); owner != from && owner != to)
      return true;
  return false;
}

std::optional<ContractibleGraph::Neighbours>
ContractibleGraph::findBetween(int start, int end, Neighbours Vertex::*direction) {
  const auto [lowest, highest] = std::minmax(vertices[start].rank, vertices[end].rank);
  ++searches;
  Neighbours found;
  for (Neighbours pending{start}; !pending.empty(); ++visitCount) {
    const int current = pending.pop_back_val();
    for (int neighbour : vertices[current].*direction) {
      const int next = ownerOf(neighbour);
      if (next == end && current != start)
        return std::nullopt;
      Vertex &vertex = vertices[next];
      if (vertex.rank > lowest && vertex.rank < highest &&
          std::exchange(vertex.search, searches) != searches)
        pending.push_back(found.emplace_back(next));
    }
  }
  llvm::sort(found, [&](int a, int b) { return vertices[a].rank < vertices[b].rank; });
  return found;
}

bool ContractibleGraph::contract(int from, int to) {
  from = ownerOf(from);
  to = ownerOf(to);
  if (vertices[from].rank > vertices[to].rank)
    std::swap(from, to);
  if (areConnectedByLongestPath(from, to))
    return false;
  const std::optional<Neighbours> before = findBetween(to, from, &Vertex::predecessors);
  if (!before)
    return false;

  Vertex &kept = vertices[from];
  Vertex &absorbed = vertices[to];
  if (!before->empty()) {
    // The vertices in between share out their ranks anew, around that of the merged vertex.
    const Neighbours after = findBetween(from, to, &Vertex::successors).value();
    Neighbours moved = *before;
    moved.append({from, to});
    moved.append(after);
    auto ranks = llvm::map_to_vector(moved, [&](int vertex) { return vertices[vertex].rank; });
    llvm::sort(ranks);
    for (auto [vertex, rank] : llvm::zip_equal(moved, ranks))
      vertices[vertex].rank = rank;
  }
  absorbed.owner = from;
  kept.predecessors.append(absorbed.predecessors);
  kept.successors.append(absorbed.successors);
  kept.firstAfter = std::min(kept.firstAfter, absorbed.firstAfter);
  kept.lastBefore = std::max(kept.lastBefore, absorbed.lastBefore);
  return true;
}

} // namespace voltaic::schedule
