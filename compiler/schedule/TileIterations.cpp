// Gives the iterations of a scan without a carry to the threads, whole or in blocks of rows.
#include "compiler/schedule/Cluster.h"
#include "compiler/schedule/OneDnn.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::RegionKind;
using vt::Shape;

/// One thread runs a whole iteration if all its temporaries are at most this many times its cache.
constexpr int64_t kCachesInCore = 8;

class IterationTiler {
public:
  IterationTiler(const RegionFormer &former, const Target &target)
      : former(former), target(target) {}

  void run(Block &block) {
    for (vt::RegionOp scan : llvm::to_vector(block.getOps<vt::RegionOp>()))
      tileLifted(scan);
    for (vt::ScanOp scan : llvm::to_vector(block.getOps<vt::ScanOp>()))
      shareIterations(scan);
  }

private:
  static Ops opsOf(vt::RegionOp region) {
    return llvm::to_vector(llvm::make_pointer_range(region.getBody().front().without_terminator()));
  }

  void tileLifted(vt::RegionOp scan) {
    Ops body = opsOf(scan);
    int64_t iterations = scan.getSizes().front();
    int64_t portBytes = 0;
    for (Value port : llvm::concat<const Value>(vt::tensorsReadBy(scan),
                                                llvm::to_vector_of<Value>(scan.getResults())))
      portBytes = std::max(portBytes, tensorBytesOf(port));
    bool isFlat = llvm::all_of(body, canJoinRegion);
    SmallVector<Value> inner = isFlat ? innerTensorsOf(body) : SmallVector<Value>();
    auto *largest = std::ranges::max_element(inner, {}, tensorBytesOf);
    bool hasLarge = !inner.empty() && tensorBytesOf(*largest) >= portBytes;
    if (hasLarge && tileRows(scan, *largest))
      return;
    if (iterations >= kMinParallelTiles)
      return adoptProducers(scan);
    if (isFlat && !hasLarge)
      RegionFormer::unwrap(scan);
    else
      scan.setKind(RegionKind::Serial);
  }

  /// Moves in the maps that only feed the iterations, such as those that take the heads apart, so
  /// that their results stay in a core's cache.
  static void adoptProducers(vt::RegionOp scan) {
    Block &body = scan.getBody().front();
    for (auto pending = llvm::to_vector(vt::tensorsReadBy(scan)); !pending.empty();) {
      auto producer = pending.pop_back_val().getDefiningOp<vt::GroupOp>();
      if (!producer || producer->getBlock() != scan->getBlock() || !canAdopt(producer, scan))
        continue;
      Operation *first = body.getTerminator();
      for (Operation *user : producer->getUsers())
        if (Operation *inside = body.findAncestorOpInBlock(*user); inside->isBeforeInBlock(first))
          first = inside;
      producer->moveBefore(first);
      producer->setDiscardableAttr(vt::kAlongAttr, Builder(scan).getDenseI64ArrayAttr({0}));
      llvm::append_range(pending, producer.getInputs());
    }
  }

  /// Whether the first loop of `producer` follows the iterations, and nothing else needs its
  /// result.
  static bool canAdopt(vt::GroupOp producer, vt::RegionOp scan) {
    // State may be overwritten between the two.
    auto isState = [](Value tensor) { return isa<BlockArgument>(aliasRootOf(tensor)); };
    if (producer.reduces() || !canJoinRegion(producer) || producer.getNumResults() != 1 ||
        llvm::any_of(producer.getInputs(), isState) || needsWholePanels(producer, 0) ||
        producer.getAccesses().back().axisAlong(0) != 0)
      return false;
    Value tensor = producer.getResult(0);
    return llvm::all_of(tensor.getUsers(), [&](Operation *op) {
      auto user = dyn_cast<vt::GroupOp>(op);
      return user && scan->isAncestor(user) &&
             llvm::all_of(user.getAccesses(), [&](const vt::Access &access) {
               return access.tensor != tensor || access.axisAlong(vt::alongOf(user).front()) == 0;
             });
    });
  }

  /// A scan that could not be lifted has independent iterations all the same, if it has no carry.
  void shareIterations(vt::ScanOp scan) {
    CommonLoop iterations(scan.getLengthAttr().getInt());
    iterations.own[scan] = 0;
    if (scan.getCarriedCount() > 0 || iterations.size < kMinParallelTiles)
      return;
    // Every thread would hold an iteration's temporaries, and large ones occupy all threads anyway.
    int64_t bytes = 0;
    bool hasLibraryCall = false;
    scan.walk([&](vt::GroupOp group) {
      hasLibraryCall |= callsLibrary(group);
      for (Value result : group.getResults())
        bytes += vt::blocksOf(result) ? tensorBytesOf(result)
                                      : vt::denseBytesOf(vt::storedTypeOf(result));
    });
    for (vt::ScanOp inner : scan.getBody().getOps<vt::ScanOp>())
      bytes += llvm::sum_of(llvm::map_range(inner.getResults(), tensorBytesOf), int64_t{0});
    if (bytes <= kCachesInCore * target.cacheBytes && !hasLibraryCall)
      former.wrap({scan}, RegionKind::Parallel, iterations,
                  std::max<int64_t>(iterations.size / (4 * kWantedTiles), 1));
  }

  /// Cuts the iterations into blocks of rows, around their largest temporary, if that gains.
  bool tileRows(vt::RegionOp scan, Value largest) {
    auto seed = largest.getDefiningOp<vt::GroupOp>();
    Ops core = groupsAround(former, largest, 0, tensorBytesOf(largest));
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
    const bool staysInCore = hasEnough && rows * rowBytes <= kCachesInCore * target.cacheBytes;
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
      // A tile of whole chains leaves none open. Under a band, the hidden part of a tile grows with
      // its height and the cost of carrying sums shrinks, and the two meet near this root.
      int64_t wanted = band ? std::clamp<int64_t>(llvm::bit_floor<uint64_t>(std::sqrt(16 * rows)),
                                                  64, vt::kChainLength)
                            : std::max<int64_t>(llvm::alignDown(target.sharedCacheBytes / rowBytes,
                                                                vt::kChainLength),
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
      fuseRows(region.getBody().front(), former, target);
    return true;
  }

  const RegionFormer &former;
  const Target &target;
};

} // namespace

void tileIterations(Block &block, const RegionFormer &former, const Target &target) {
  IterationTiler(former, target).run(block);
}

} // namespace voltaic::schedule
