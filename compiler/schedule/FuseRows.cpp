// Makes one kernel of a reduction and the light groups around it that have its rows in common.
#include "compiler/schedule/Cluster.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::RegionKind;
using vt::Shape;

class RowFuser {
public:
  RowFuser(const RegionFormer &former, const Target &target) : former(former), target(target) {}

  void run(Block &scope) {
    for (vt::GroupOp seed : llvm::to_vector(scope.getOps<vt::GroupOp>()))
      if (seed->getBlock() == &scope && isLight(seed) && seed.reduces())
        growFrom(seed);
  }

private:
  /// Whether the group waits for memory more than for arithmetic, as a depthwise convolution does.
  static bool isLight(Operation *op) {
    constexpr int64_t kMaxFlopsPerByte = 8;
    auto group = dyn_cast_if_present<vt::GroupOp>(op);
    if (!group || !canJoinRegion(group) || vt::isCarried(group) || group.multipliesInt8())
      return false;
    int64_t bytes = llvm::sum_of(
        llvm::map_range(group.getAccesses(),
                        [](const vt::Access &access) { return tensorBytesOf(access.tensor); }),
        int64_t{0});
    return group.getFlops() <= kMaxFlopsPerByte * bytes;
  }

  /// Each tile reads the whole of a factor that no cut loop runs through, and needs enough rows to
  /// repay that.
  bool suitsProducts(const Cluster &cluster, ArrayRef<int64_t> tile) const {
    for (vt::GroupOp group : groupsOf(cluster.ops)) {
      if (!isContraction(group))
        continue;
      // With one tile all is cached anyway, and `profile` and `--tune` should see the product.
      if (cluster.tileCount(tile) == 1)
        return false;
      SmallVector<vt::Access> accesses = group.getAccesses();
      for (const vt::Access &factor : ArrayRef(accesses).take_front(group.getTerms().size())) {
        int64_t reuse = 1;
        bool isShared = false;
        int64_t bytes = tensorBytesOf(factor.tensor);
        for (int64_t own : llvm::seq(std::ssize(group.getSizes()))) {
          int64_t size = group.getSizes()[own];
          int64_t piece = size;
          for (auto [loop, cut] : llvm::zip_equal(cluster.loops, tile))
            piece = loop.in(group) == own ? cut : piece;
          if (factor.runsAlong(own)) {
            bytes = bytes / size * piece;
          } else {
            reuse *= piece;
            isShared |= piece < size;
          }
        }
        if (isShared && (reuse < kMinProductRows || 2 * bytes > target.cacheBytes))
          return false;
      }
    }
    return true;
  }

  /// The tile with which the cluster is one good kernel, if there is one.
  std::optional<Shape> rowTileOf(const Cluster &cluster) const {
    // A smaller tile would cost more to hand over than it saves.
    constexpr int64_t kTilesInCache = 4;
    const int64_t rows = cluster.rows(RegionKind::Parallel);
    DenseSet<Value> touched;
    for (Operation *op : cluster.ops)
      touched.insert_range(llvm::concat<Value>(op->getOperands(), op->getResults()));
    double share = 1;
    for (auto [loop, extent] : llvm::zip_equal(cluster.loops, cluster.extent))
      share *= static_cast<double>(extent) / loop.size;
    auto bytes = static_cast<int64_t>(
        share * llvm::sum_of(llvm::map_range(touched, tensorBytesOf), int64_t{0}));
    int64_t tiles = std::clamp<int64_t>(kTilesInCache * bytes / target.cacheBytes, 1, kWantedTiles);
    Shape tile =
        cluster.tileOf(llvm::divideCeilSigned(rows, std::max(tiles, bytes / target.cacheBytes)),
                       RegionKind::Parallel);
    bool isShared = 2 * cluster.tileCount(tile) > std::min(tiles, 2 * kMinParallelTiles - 2);
    if (rows == 1 || !isShared || !suitsProducts(cluster, tile))
      return std::nullopt;
    const bool hasBlocks =
        llvm::any_of(cluster.loops, [](const CommonLoop &loop) { return loop.blockGrain > 1; });
    if (hasBlocks && !RegionFormer::keepsOrder(cluster.ops, cluster.loops, tile))
      return std::nullopt;
    return tile;
  }

  /// Adds the neighbours of a reduction one by one, for as long as they have its rows in common.
  void growFrom(vt::GroupOp seed) {
    constexpr size_t kMaxGroups = 24;
    // A group further away would keep its tensors alive for much longer.
    constexpr int kMaxDistance = 24;
    DenseSet<Operation *> near;
    Operation *before = seed, *after = seed;
    for (int step = 0; step < kMaxDistance; ++step) {
      near.insert(before = before->getPrevNode() ? before->getPrevNode() : before);
      near.insert(after = after->getNextNode() ? after->getNextNode() : after);
    }
    llvm::SetVector<Operation *> candidates;
    candidates.insert(seed);
    Ops members;
    for (size_t next = 0; next < candidates.size(); ++next) {
      Operation *op = candidates[next];
      Ops grown = members;
      grown.push_back(op);
      grown = former.convexHull(grown);
      auto fits = [](Operation *one) { return isLight(one) || isa<vt::ReshapeOp>(one); };
      if (grown.size() > kMaxGroups || !llvm::all_of(grown, fits) ||
          !rowTileOf(Cluster(former, grown, seed, target)))
        continue;
      members = grown;
      auto consider = [&](Operation *other) {
        if (near.contains(other) && fits(other))
          candidates.insert(other);
      };
      for (Value operand : op->getOperands())
        consider(operand.getDefiningOp());
      for (Operation &user : llvm::make_range(op->getIterator(), after->getIterator()))
        if (llvm::any_of(user.getOperands(), [&](Value one) { return one.getDefiningOp() == op; }))
          consider(&user);
    }
    if (groupsOf(members).size() < 2)
      return;
    Cluster cluster(former, members, seed, target);
    former.wrap(members, RegionKind::Parallel, cluster.loops, *rowTileOf(cluster));
  }

  const RegionFormer &former;
  const Target &target;
};

} // namespace

void fuseRows(Block &scope, const RegionFormer &former, const Target &target) {
  RowFuser(former, target).run(scope);
}

} // namespace voltaic::schedule
