// Blocks cannot wait for each other, so groups can share a kernel only along the loops that they
// have in common and that none sums. Without such a loop they run in one block, which suits
// scalars.
#include "compiler/target/cuda/Blocks.h"
#include "compiler/target/cuda/Nests.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Policy.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// These bound the size of a kernel's code and the number of its parameters.
constexpr size_t kMaxNests = 32;
constexpr size_t kMaxOperands = 400;
/// Fusion moves a group, so its operands live longer. Across more than this many groups, that would
/// undo a rematerialization.
constexpr int kMaxProducerDistance = 32;

/// Some groups, and the best way for them to be one kernel.
struct RowCluster {
  schedule::Ops ops;
  double cycles = std::numeric_limits<double>::infinity();
  SmallVector<schedule::CommonLoop> loops = {};
  vt::Shape tile = {};
  /// The inner tensors that do not fit in shared memory.
  SmallVector<Value> spilled = {};
};

bool canShareKernel(Operation *op) {
  auto group = dyn_cast_if_present<vt::GroupOp>(op);
  // A flag is raised in the place of its copy.
  return group && schedule::canJoinRegion(group) && !vt::isCarried(group) && !touchesBlocks(op) &&
         !(group.isCopy() && vt::isFlag(group.getOperand(0)));
}

class RowPlanner {
public:
  RowPlanner(Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu)
      : block(block), former(former), gpu(gpu) {}

  void run() {
    SmallVector<vt::GroupOp> groups;
    for (Operation &op : block.without_terminator()) {
      if (!isa<vt::GroupOp, vt::RegionOp, vt::ScanOp>(op))
        continue;
      Node node{static_cast<int>(nodes.size())};
      for (Value tensor : vt::tensorsReadBy(&op))
        if (Operation *producer = vt::withoutReshapes(tensor).getDefiningOp();
            nodes.contains(producer))
          node.producers.insert(producer);
      for (Operation *producer : node.producers) {
        node.level = std::max(node.level, nodes[producer].level + 1);
        ++nodes[producer].readers;
      }
      nodes[&op] = node;
      if (canShareKernel(&op))
        groups.push_back(cast<vt::GroupOp>(op));
    }
    for (vt::GroupOp group : groups) {
      RowCluster cluster{{group}};
      const Node &node = nodes.at(group);
      for (Operation *producer : llvm::reverse(node.producers))
        if (canAbsorb(node, producer) && !llvm::is_contained(cluster.ops, producer))
          tryToAbsorb(cluster, group, block.findAncestorOpInBlock(*producer));
      commit(std::move(cluster));
    }
  }

private:
  struct Node {
    int position;
    /// The length of the longest path of unfused groups that it depends on.
    int level = 0;
    int readers = 0;
    llvm::SmallSetVector<Operation *, 4> producers = {};
  };

  /// A shared producer that could run much earlier, such as a learning rate, stays apart.
  bool canAbsorb(const Node &node, Operation *producer) const {
    const Node &earlier = nodes.at(producer);
    return canShareKernel(producer) && node.position - earlier.position <= kMaxProducerDistance &&
           (earlier.level + 1 >= node.level || earlier.readers == 1);
  }

  double cyclesOfLone(Operation *group) {
    auto [known, isNew] = loneCycles.try_emplace(group);
    if (Sketch sketch; isNew)
      known->second = estimateCycles(sketch.lone(cast<vt::GroupOp>(group)), gpu);
    return known->second;
  }

  double cyclesOf(const RowCluster &cluster) {
    return cluster.ops.size() == 1 ? cyclesOfLone(cluster.ops.front()) : cluster.cycles;
  }

  /// `producer` is a group, or the region of an earlier cluster.
  void tryToAbsorb(RowCluster &cluster, vt::GroupOp seed, Operation *producer) {
    schedule::Ops wanted = cluster.ops;
    wanted.push_back(producer);
    schedule::Ops hull = former.convexHull(wanted);
    auto isWanted = [&](Operation *op) {
      return llvm::is_contained(wanted, op) || isa<vt::ReshapeOp>(op);
    };
    RowCluster earlier = clusters.lookup_or(producer, RowCluster{{producer}});
    if (!llvm::all_of(hull, isWanted) || hull.size() + earlier.ops.size() - 1 > kMaxNests)
      return;
    hull.insert(hull.erase(llvm::find(hull, producer)), earlier.ops.begin(), earlier.ops.end());
    size_t operands = 0;
    for (Operation *op : hull)
      operands += op->getNumOperands() + op->getNumResults();
    if (operands > kMaxOperands)
      return;

    if (clusters.erase(producer))
      schedule::RegionFormer::unwrap(cast<vt::RegionOp>(producer));
    RowCluster both = chooseTile(std::move(hull), seed);
    if (both.cycles <= cyclesOf(cluster) + cyclesOf(earlier))
      cluster = std::move(both);
    else
      commit(std::move(earlier));
  }

  RowCluster chooseTile(schedule::Ops ops, vt::GroupOp seed) const {
    RowCluster best{std::move(ops)};
    best.loops = former.enclosingLoops(best.ops);
    vt::Shape extent;
    if (vt::RegionOp outer = vt::regionOf(seed))
      extent.assign(outer.getTile());
    auto canCut = [](const schedule::CommonLoop &loop) {
      return loop.isCuttable && !loop.isSummed;
    };
    for (int64_t loop : llvm::seq(std::ssize(seed.getSizes())))
      if (auto common = llvm::is_contained(vt::alongOf(seed), loop)
                            ? std::nullopt
                            : former.follow(best.ops, seed, loop);
          common && canCut(*common)) {
        extent.push_back(common->size);
        best.loops.push_back(std::move(*common));
      }
    int64_t rows = 1;
    for (auto [loop, size] : llvm::zip_equal(best.loops, extent))
      rows *= canCut(loop) ? size : 1;

    SmallVector<vt::Shape> tried;
    for (int64_t wanted : rowsToTry(best.ops, rows)) {
      vt::Shape tile = extent;
      for (auto [loop, size] : llvm::reverse(llvm::zip_equal(best.loops, tile)))
        if (canCut(loop)) {
          int64_t whole = std::exchange(size, std::min(size, wanted));
          wanted = std::max<int64_t>(wanted / whole, 1);
        }
      if (llvm::is_contained(tried, tile))
        continue;
      Sketch sketch;
      Task kernel = sketch.fused(best.ops, best.loops, tried.emplace_back(tile));
      SmallVector<Value> spilled;
      for (Buffer *buffer : placeTiles(kernel, gpu.regionBytes))
        spilled.push_back(sketch.tensorOf(buffer));
      if (double cycles = estimateCycles(kernel, gpu); cycles < best.cycles)
        std::tie(best.cycles, best.tile, best.spilled) = std::tuple(cycles, tile, spilled);
    }
    return best;
  }

  /// A product wants enough rows for a tile. Otherwise a block gets enough to keep its threads
  /// busy, more if there are blocks to spare, and perhaps those of a whole sector.
  SmallVector<int64_t> rowsToTry(ArrayRef<Operation *> ops, int64_t rows) const {
    constexpr int64_t kMaxWork = 16 * kBlockThreads;
    int64_t work = 1;
    bool multiplies = false;
    for (vt::GroupOp group : schedule::groupsOf(ops)) {
      work = std::max(work, ShapedType::getNumElements(vt::tileSizesOf(group)) / rows);
      multiplies |= schedule::isContraction(group);
    }
    int64_t spare = std::min(kMaxWork / work, rows / (4 * gpu.multiprocessors));
    auto busy = static_cast<int64_t>(
        llvm::bit_floor<uint64_t>(std::max({int64_t{1}, kBlockThreads / work, spare})));
    if (multiplies)
      return {busy, 16, 32};
    return {busy, std::max<int64_t>(busy, 8)};
  }

  void commit(RowCluster cluster) {
    if (cluster.ops.size() == 1)
      return;
    // A tensor gets device memory by leaving the region, for which it needs a use outside.
    OpBuilder builder = OpBuilder::atBlockTerminator(&block);
    auto use = UnrealizedConversionCastOp::create(builder, builder.getUnknownLoc(), TypeRange(),
                                                  cluster.spilled);
    vt::RegionOp region =
        former.wrap(cluster.ops, vt::RegionKind::Parallel, cluster.loops, cluster.tile);
    use.erase();
    clusters[region] = std::move(cluster);
  }

  Block &block;
  const schedule::RegionFormer &former;
  const GpuTarget &gpu;
  DenseMap<Operation *, Node> nodes;
  DenseMap<Operation *, double> loneCycles;
  /// The cluster that each region was made of.
  DenseMap<Operation *, RowCluster> clusters;
};

} // namespace

void fuseRows(Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu) {
  for (vt::RegionOp region : block.getOps<vt::RegionOp>())
    if (!region.isParallel())
      fuseRows(region.getBody().front(), former, gpu);
  RowPlanner(block, former, gpu).run();
}

} // namespace voltaic::cuda
