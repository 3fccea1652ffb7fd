#include "compiler/schedule/ContractibleGraph.h"

#include "test/compiler/support/Dice.h"

#include <gtest/gtest.h>

#include <set>

namespace voltaic::schedule {
namespace {

using Edges = std::vector<std::pair<int, int>>;

/// Whether a path of at least two edges leads from `from` to `to`.
bool hasDetour(const Edges &edges, int from, int to) {
  std::set<int> reached{from};
  for (bool changed = true; std::exchange(changed, false);)
    for (auto [tail, head] : edges)
      if (reached.contains(tail) && !(tail == from && head == to))
        changed |= reached.insert(head).second;
  return reached.contains(to);
}

TEST(ContractibleGraph, RefusesJustTheContractionsThatCloseACycle) {
  for (int seed : llvm::seq(300)) {
    testing::Dice dice(seed);
    const int count = static_cast<int>(dice.between(2, 40));
    Prerequisites prerequisites(count);
    Edges original;
    for (int vertex : llvm::seq(1, count))
      for (int64_t edges = dice.below(4); edges > 0; --edges)
        original.emplace_back(prerequisites[vertex].emplace_back(dice.below(vertex)), vertex);
    dice.shuffle(original);

    ContractibleGraph graph(prerequisites);
    Edges merged = original;
    for (auto [index, edge] : llvm::enumerate(original)) {
      const auto [from, to] = merged[index];
      if (from == to || dice.oneIn(3))
        continue;
      const bool isSafe = !hasDetour(merged, from, to);
      ASSERT_EQ(graph.contract(edge.first, edge.second), isSafe) << "seed " << seed;
      for (auto &[tail, head] : merged)
        if (isSafe)
          std::tie(tail, head) = std::pair(tail == to ? from : tail, head == to ? from : head);
    }
  }
}

TEST(ContractibleGraph, VisitsFewVerticesInATrainingStep) {
  // The backward pass of each layer needs the one after it, and its own forward pass.
  constexpr int kLayers = 2000;
  Prerequisites prerequisites(size_t{2} * kLayers);
  for (int vertex : llvm::seq(1, 2 * kLayers))
    prerequisites[vertex].push_back(vertex - 1);
  for (int layer : llvm::seq(kLayers))
    prerequisites[2 * kLayers - 1 - layer].push_back(layer);
  ContractibleGraph graph(prerequisites);
  for (int layer : llvm::seq(kLayers - 1))
    EXPECT_FALSE(graph.contract(layer, 2 * kLayers - 1 - layer));
  for (int vertex = 0; vertex < 2 * kLayers; vertex += 2)
    EXPECT_TRUE(graph.contract(vertex, vertex + 1));
  EXPECT_LE(graph.visits(), 2U * kLayers);
}

} // namespace
} // namespace voltaic::schedule
