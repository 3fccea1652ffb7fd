// The launches are assigned to a few lanes, and run in order within a lane. A launch's predecessors
// are then a vector clock: for each lane, the latest launch there that it follows.
#include "runtime/backends/cuda/Dependencies.h"

#include <algorithm>
#include <array>

namespace voltaic::rt::cuda {
namespace {

constexpr int32_t kNone = -1;
/// A launch is assumed to conflict with whatever lies this far back in a lane. That bounds the
/// search, and costs little, since such old work has usually ended.
constexpr int kLookBack = 16;

bool conflict(const Launch &first, const Launch &second) {
  for (const Access &left : first.accesses)
    for (const Access &right : second.accesses)
      if ((left.writes || right.writes) && std::max(left.region.begin, right.region.begin) <
                                               std::min(left.region.end(), right.region.end()))
        return true;
  return false;
}

class Lanes {
public:
  Lanes(std::span<const Launch> launches, int count) : launches(launches), tails(count, kNone) {}

  /// Places the next launch, and returns its edges.
  std::vector<uint32_t> placeNext() {
    Placed next;
    next.follows.fill(kNone);
    std::vector<uint32_t> edges;
    for (size_t lane = 0; lane < tails.size(); ++lane)
      if (const int32_t latest = latestConflict(lane, next.follows[lane]); latest != kNone)
        addEdge(latest, next, edges);

    next.lane = chooseLane(next);
    next.previous = tails[next.lane];
    if (next.follows[next.lane] != next.previous)
      addEdge(next.previous, next, edges);
    next.follows[next.lane] = tails[next.lane] = static_cast<int32_t>(placed.size());
    placed.push_back(next);
    std::ranges::sort(edges);
    return edges;
  }

private:
  struct Placed {
    size_t lane = 0;
    /// The previous launch in the same lane.
    int32_t previous = kNone;
    /// For each lane, the latest launch that this one follows, counting itself.
    std::array<int32_t, kMaxLanes> follows{};
  };

  /// Returns the lane's latest launch after `known` that the next launch must follow.
  int32_t latestConflict(size_t lane, int32_t known) const {
    int32_t earlier = tails[lane];
    for (int depth = 0; earlier > known; earlier = placed[earlier].previous, ++depth)
      if (depth == kLookBack || conflict(launches[earlier], launches[placed.size()]))
        return earlier;
    return kNone;
  }

  /// Adds an edge that is not yet implied, and drops those that it makes redundant.
  void addEdge(int32_t source, Placed &next, std::vector<uint32_t> &edges) const {
    const auto &implied = placed[source].follows;
    std::erase_if(edges, [&](uint32_t edge) {
      return implied[placed[edge].lane] >= static_cast<int32_t>(edge);
    });
    edges.push_back(source);
    for (size_t lane = 0; lane < tails.size(); ++lane)
      next.follows[lane] = std::max(next.follows[lane], implied[lane]);
  }

  /// Prefers a lane whose last launch `next` follows anyway, and else the one idle for longest.
  size_t chooseLane(const Placed &next) const {
    std::optional<size_t> free;
    for (size_t lane = 0; lane < tails.size(); ++lane)
      if (next.follows[lane] == tails[lane] && (!free || tails[lane] > tails[*free]))
        free = lane;
    return free.value_or(std::ranges::min_element(tails) - tails.begin());
  }

  std::span<const Launch> launches;
  std::vector<int32_t> tails;
  std::vector<Placed> placed;
};

} // namespace

std::vector<std::vector<uint32_t>> findDependencies(std::span<const Launch> launches, int lanes) {
  Lanes dealer(launches, lanes);
  std::vector<std::vector<uint32_t>> edges;
  while (edges.size() < launches.size())
    edges.push_back(dealer.placeNext());
  return edges;
}

} // namespace voltaic::rt::cuda
