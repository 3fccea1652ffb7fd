// Decides which groups a CPU tiles together. There are three reasons to:
//
// - The iterations of a scan have temporaries that outgrow a core's cache, as the scores of
//   attention do. They are cut into blocks of rows, which also lets a band skip what is masked.
// - Tensors are too large for the shared cache, as logits or the activations of a large batch are.
//   All that happens between their birth and their last use runs piece by piece.
// - Several passes read the same rows, as in a norm or a softmax. They become one kernel.
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Regions.h"
#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_FORMREGIONSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

using llvm::divideCeilSigned;
using vt::RegionKind;
using vt::Shape;

/// With fewer tiles than this, threads are better spent inside each group.
constexpr int64_t kMinParallelTiles = 16;
/// This many tiles let a desktop's twenty threads balance their load.
constexpr int64_t kWantedTiles = 64;
/// With fewer rows, a product would wait for its other factor to arrive from the shared cache.
constexpr int64_t kMinProductRows = 32;

int64_t tensorBytes(Value tensor) { return vt::denseBytesOf(tensor.getType()); }

int64_t innerBytesOf(ArrayRef<Operation *> ops) {
  return llvm::sum_of(llvm::map_range(innerTensorsOf(ops), tensorBytes), int64_t{0});
}

bool isProduct(Operation *op) {
  auto group = dyn_cast<vt::GroupOp>(op);
  return group && group.getKind() == vt::GroupKind::Contract;
}

/// Some ops, and the loops that they have in common.
class Cluster {
public:
  /// The loops are those of the enclosing region, and then the others of `seed` that can be cut.
  Cluster(const RegionFormer &former, Ops members, vt::GroupOp seed, const Target &target)
      : ops(std::move(members)), loops(former.enclosingLoops(ops)), target(target) {
    if (vt::RegionOp outer = vt::regionOf(seed))
      extent.assign(outer.getTile());
    for (auto [loop, size] : llvm::enumerate(seed.getSizes())) {
      if (size == 1 || llvm::is_contained(vt::alongOf(seed), loop))
        continue;
      std::optional<CommonLoop> common = former.follow(ops, seed, static_cast<int64_t>(loop));
      if (common && common->isCuttable && canCarry(*common))
        add(std::move(*common));
      else if (common)
        uncut.push_back(std::move(*common));
    }
  }

  void add(CommonLoop loop) {
    extent.push_back(loop.size);
    loops.push_back(std::move(loop));
  }

  bool canCut(size_t loop, RegionKind kind) const {
    return loops[loop].isCuttable && canCarry(loops[loop]) && !isBanded(loops[loop]) &&
           (kind == RegionKind::Serial || !loops[loop].isSummed);
  }

  /// The points of the loops that can be cut.
  int64_t rows(RegionKind kind) const {
    int64_t count = 1;
    for (size_t loop : llvm::seq(loops.size()))
      count *= canCut(loop, kind) ? extent[loop] : 1;
    return count;
  }

  /// A tile of about `wanted` consecutive rows.
  Shape tileOf(int64_t wanted, RegionKind kind) const {
    Shape tile = extent;
    for (size_t loop : llvm::reverse(llvm::seq(loops.size())))
      if (canCut(loop, kind)) {
        tile[loop] = pieceOf(loop, wanted);
        wanted = tile[loop] < extent[loop] ? 1 : wanted / tile[loop];
      }
    return tile;
  }

  /// A size near `wanted` into which the loop can be cut. One that leaves no remainder is best,
  /// since a shorter last tile needs kernels of its own.
  int64_t pieceOf(size_t loop, int64_t wanted) const {
    int64_t grain = grainOf(loops[loop]);
    int64_t size = extent[loop];
    if (wanted >= size)
      return size;
    wanted = std::max(wanted / grain, int64_t{1}) * grain;
    for (int64_t piece = wanted; 2 * piece > wanted; piece -= grain)
      if (size % piece == 0 && loops[loop].size % piece == 0)
        return piece;
    return std::min<int64_t>(
        llvm::alignTo(divideCeilSigned(size, divideCeilSigned(size, wanted)), grain), size);
  }

  int64_t tileCount(ArrayRef<int64_t> tile) const {
    int64_t count = 1;
    for (auto [size, piece] : llvm::zip_equal(extent, tile))
      count *= divideCeilSigned(size, piece);
    return count;
  }

  bool hasSums() const {
    return llvm::any_of(loops,
                        [](const CommonLoop &loop) { return loop.isCuttable && loop.isSummed; });
  }

  Ops ops;
  SmallVector<CommonLoop> loops;
  /// What is left of each loop in a tile of the enclosing region.
  Shape extent;
  /// The loops of the seed that cannot be cut, though a band might narrow one.
  SmallVector<CommonLoop> uncut;

private:
  /// The CPU carries only sums in chains.
  bool canCarry(const CommonLoop &loop) const {
    return llvm::all_of(groupsOf(ops), [&](vt::GroupOp group) {
      return loop.in(group) < std::ssize(group.getSizes()) || group.sumsInChains();
    });
  }

  bool isBanded(const CommonLoop &loop) const {
    return llvm::any_of(groupsOf(ops), [&](vt::GroupOp group) {
      return loop.in(group) != vt::kNoLoop && loop.in(group) == vt::bandedLoopOf(group);
    });
  }

  /// A tile must begin at a whole panel of any loop that vectors or panels run along.
  int64_t grainOf(const CommonLoop &loop) const {
    for (vt::GroupOp group : groupsOf(ops)) {
      int64_t own = loop.in(group);
      if (own == group.getVectorLoop())
        return target.panelWidth;
      for (const vt::Access &access : group.getAccesses()) {
        Storage storage = storageOf(vt::typeOf(access.tensor));
        bool isVectorized = storage.panelWidth != 0 || group.getKind() == vt::GroupKind::Relayout;
        if (isVectorized && storage.innermostAxis >= 0 &&
            access.loops[storage.innermostAxis] == own)
          return target.panelWidth;
      }
    }
    return 1;
  }

  const Target &target;
};

class RegionPlanner {
public:
  RegionPlanner(Block &block, const Target &target) : block(block), target(target), former(block) {}

  void run() {
    for (vt::RegionOp scan : llvm::to_vector(block.getOps<vt::RegionOp>()))
      tileIterations(scan);
    takeInPieces();
    fuseRows(block);
  }

private:
  static Ops opsOf(vt::RegionOp region) {
    return llvm::to_vector(llvm::make_pointer_range(region.getBody().front().without_terminator()));
  }

  /// The groups of its block that tensors of at least `minBytes` connect with `tensor`, as long as
  /// they follow its `axis`, and all that has to run between them.
  Ops gather(Value tensor, int64_t axis, int64_t minBytes) const {
    llvm::SetVector<Operation *> found;
    llvm::SetVector<std::pair<Value, int64_t>> reached;
    reached.insert({tensor, axis});
    for (size_t next = 0; next < reached.size(); ++next) {
      auto [large, along] = reached[next];
      Ops neighbours(large.getUsers());
      neighbours.push_back(large.getDefiningOp());
      for (Operation *op : neighbours) {
        auto group = dyn_cast<vt::GroupOp>(op);
        if (!group || !canJoinRegion(group) ||
            group->getBlock() != tensor.getDefiningOp()->getBlock())
          continue;
        SmallVector<vt::Access> accesses = group.getAccesses();
        int64_t loop = llvm::find_if(accesses, [&](const vt::Access &one) {
                         return one.tensor == large;
                       })->loops[along];
        if (loop == vt::kNoLoop || !found.insert(group))
          continue;
        for (const vt::Access &access : accesses)
          if (access.axisAlong(loop) >= 0 && tensorBytes(access.tensor) >= minBytes &&
              access.tensor.getDefiningOp<vt::GroupOp>() &&
              access.tensor.getDefiningOp()->getBlock() == group->getBlock())
            reached.insert({access.tensor, access.axisAlong(loop)});
      }
    }
    return found.empty() ? Ops() : former.convexHull(found.getArrayRef());
  }

  // ---- The iterations of a scan ----

  void tileIterations(vt::RegionOp scan) {
    Ops body = opsOf(scan);
    int64_t iterations = scan.getSizes().front();
    int64_t portBytes = 0;
    for (Value port : llvm::concat<const Value>(vt::tensorsReadBy(scan),
                                                llvm::to_vector_of<Value>(scan.getResults())))
      portBytes = std::max(portBytes, tensorBytes(port));
    bool isFlat = llvm::all_of(body, canJoinRegion);
    SmallVector<Value> inner = isFlat ? innerTensorsOf(body) : SmallVector<Value>();
    auto *largest = std::ranges::max_element(inner, {}, tensorBytes);
    bool hasLarge = !inner.empty() && tensorBytes(*largest) >= portBytes;
    if (hasLarge && tileRows(scan, *largest))
      return;
    if (iterations >= kMinParallelTiles)
      return;
    if (isFlat && !hasLarge)
      RegionFormer::unwrap(scan);
    else
      scan.setKind(RegionKind::Serial);
  }

  /// Cuts the iterations into blocks of rows, around their largest temporary, if that gains.
  bool tileRows(vt::RegionOp scan, Value largest) {
    auto seed = largest.getDefiningOp<vt::GroupOp>();
    Ops core = gather(largest, 0, tensorBytes(largest));
    Cluster cluster(former, core, seed, target);
    if (cluster.loops.size() != 2)
      return false;
    // The new region may take the place of the scan's, and then has all its iterations.
    const int64_t iterations = cluster.extent[0] = scan.getSizes().front();
    const int64_t rows = cluster.extent[1];
    std::optional<Band> band;
    for (CommonLoop &columns : cluster.uncut) {
      band = rows >= 4 * kMinProductRows ? findBand(core, cluster.loops[1], columns) : std::nullopt;
      if (band) {
        cluster.add(std::move(columns));
        break;
      }
    }

    const int64_t rowBytes = std::max<int64_t>(innerBytesOf(core) / iterations / rows, 1);
    const bool hasEnough = iterations >= kMinParallelTiles;
    const bool staysInCore = hasEnough && rows * rowBytes <= 8 * target.cacheBytes;
    if (staysInCore && !band && (cluster.hasSums() || rows * rowBytes <= 2 * target.cacheBytes))
      return false;

    Shape tile = cluster.extent;
    tile[0] = 1;
    if (!cluster.hasSums()) {
      // The diagonal tiles of a band are computed whole, so there have to be several.
      int64_t wanted = std::min({2 * target.cacheBytes / rowBytes, rows * iterations / kWantedTiles,
                                 band ? rows / 8 : rows});
      tile[1] = cluster.pieceOf(1, std::max(wanted, kMinProductRows));
    } else {
      // A tile of whole chains leaves none open.
      int64_t wanted =
          band ? std::clamp<int64_t>(llvm::bit_floor<uint64_t>(rows / 4), 64, vt::kChainLength)
               : std::max<int64_t>(
                     llvm::alignDown(target.sharedCacheBytes / rowBytes, vt::kChainLength),
                     vt::kChainLength);
      tile[1] = std::min(wanted, rows);
      if (!staysInCore)
        tile[0] = cluster.pieceOf(
            0, std::max<int64_t>(target.sharedCacheBytes / 2 / rowBytes / tile[1], 1));
    }
    if (!RegionFormer::keepsOrder(core, cluster.loops, tile))
      return false;

    if (!cluster.hasSums() || !staysInCore)
      RegionFormer::unwrap(scan);
    vt::RegionOp region = former.wrap(
        core, cluster.hasSums() ? RegionKind::Serial : RegionKind::Parallel, cluster.loops, tile);
    if (band)
      addBand(region, *band, 1, 2);
    if (!vt::kernelRegionOf(&region.getBody().front().front()))
      fuseRows(region.getBody().front());
    return true;
  }

  // ---- Pieces of large tensors ----

  void takeInPieces() {
    SmallVector<Value> large;
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      for (Value result : group.getResults())
        if (2 * tensorBytes(result) > target.sharedCacheBytes)
          large.push_back(result);
    llvm::stable_sort(large, [](Value a, Value b) { return tensorBytes(a) > tensorBytes(b); });
    DenseSet<Operation *> tried;
    for (Value tensor : large) {
      Operation *producer = tensor.getDefiningOp();
      int64_t axis = llvm::find_if(vt::shapeOf(tensor), [](int64_t size) { return size > 1; }) -
                     vt::shapeOf(tensor).begin();
      if (producer->getBlock() != &block || tried.contains(producer))
        continue;
      Ops core = gather(tensor, axis, tensorBytes(tensor) / 4);
      tried.insert_range(core);
      if (core.size() > 1 && llvm::all_of(core, canJoinRegion))
        takeInPieces(Cluster(former, core, cast<vt::GroupOp>(producer), target));
    }
  }

  void takeInPieces(const Cluster &cluster) {
    const int64_t rows = cluster.rows(RegionKind::Serial);
    const int64_t innerBytes = innerBytesOf(cluster.ops);
    // Only about half of a piece's temporaries are live at once.
    const int64_t pieceBytes = 2 * target.sharedCacheBytes;
    if (rows == 1 || innerBytes < 2 * pieceBytes)
      return;
    // Each piece reads the weights again, and reads and writes the totals of the carried sums.
    DenseSet<Value> shared;
    int64_t carriedBytes = 0;
    for (vt::GroupOp group : groupsOf(cluster.ops)) {
      int64_t loop = cluster.loops.front().in(group);
      for (const vt::Access &access : group.getAccesses())
        if (access.role == vt::Access::Role::Term && !access.runsAlong(loop))
          shared.insert(access.tensor);
      if (loop >= std::ssize(group.getSizes()))
        carriedBytes += ShapedType::getNumElements(group.getSizes()) * vt::kAccumulatorBytes;
    }
    int64_t sharedBytes =
        carriedBytes + llvm::sum_of(llvm::map_range(shared, tensorBytes), int64_t{0});
    auto wanted = static_cast<int64_t>(static_cast<double>(rows) *
                                       std::max(pieceBytes, sharedBytes) / innerBytes);
    // With large weights, a piece needs the rows of a whole chain to keep the products fast.
    if (2 * sharedBytes > target.sharedCacheBytes)
      wanted = llvm::alignTo(std::max<int64_t>(wanted, 1), vt::kChainLength);
    Shape tile =
        cluster.tileOf(std::max<int64_t>(llvm::bit_floor<uint64_t>(wanted), 1), RegionKind::Serial);
    int64_t pieces = cluster.tileCount(tile);
    if (pieces > 1 && innerBytes - innerBytes / pieces > carriedBytes &&
        RegionFormer::keepsOrder(cluster.ops, cluster.loops, tile))
      fuseRows(former.wrap(cluster.ops, RegionKind::Serial, cluster.loops, tile).getBody().front());
  }

  // ---- Passes over the same rows ----

  static bool isLight(Operation *op) {
    auto group = dyn_cast_if_present<vt::GroupOp>(op);
    return group && canJoinRegion(group) && !isProduct(group) && !vt::isCarried(group) &&
           group.getSplitKBytes() == 0;
  }

  void fuseRows(Block &scope) {
    for (vt::GroupOp seed : llvm::to_vector(scope.getOps<vt::GroupOp>()))
      if (seed->getBlock() == &scope && isLight(seed) && seed.reduces())
        growFrom(seed);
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
        share * llvm::sum_of(llvm::map_range(touched, tensorBytes), int64_t{0}));
    int64_t tiles = std::clamp<int64_t>(kTilesInCache * bytes / target.cacheBytes, 1, kWantedTiles);
    Shape tile = cluster.tileOf(divideCeilSigned(rows, std::max(tiles, bytes / target.cacheBytes)),
                                RegionKind::Parallel);
    bool isShared = 2 * cluster.tileCount(tile) > std::min(tiles, 2 * kMinParallelTiles - 2);
    return rows > 1 && isShared ? std::optional(tile) : std::nullopt;
  }

  /// Adds the neighbours of a reduction one by one, for as long as they have its rows in common.
  void growFrom(vt::GroupOp seed) {
    constexpr size_t kMaxGroups = 12;
    // A group further away would keep its tensors alive for much longer.
    constexpr int kMaxDistance = 16;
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

  Block &block;
  const Target &target;
  RegionFormer former;
};

struct FormRegionsPass : impl::FormRegionsPassBase<FormRegionsPass> {
  using Base::Base;
  void runOnOperation() override {
    getOperation().walk([&](Operation *op) {
      if (isa<func::FuncOp, vt::ScanOp>(op))
        RegionPlanner(op->getRegion(0).front(), target).run();
    });
  }
};

} // namespace

} // namespace voltaic::schedule
