// Decides which groups a CPU tiles together. There are three reasons to:
//
// - The iterations of a scan have temporaries that outgrow a core's cache, as the scores of
//   attention do. They are cut into blocks of rows, which also lets a band skip what is masked.
// - Tensors are too large for the shared cache, as logits or the activations of a large batch are.
//   All that happens between their birth and their last use runs piece by piece.
// - Several passes read the same rows, as in a norm or a softmax. They become one kernel.
#include "compiler/schedule/Cluster.h"
#include "compiler/schedule/Passes.h"

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_FORMREGIONSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

using vt::RegionKind;
using vt::Shape;

class RegionPlanner {
public:
  RegionPlanner(Block &block, const Target &target) : block(block), target(target), former(block) {}

  void run() {
    tileIterations(block, former, target);
    takeInPieces();
    fuseRows(block, former, target);
  }

private:
  void takeInPieces() {
    SmallVector<Value> large;
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      for (Value result : group.getResults())
        if (2 * tensorBytesOf(result) > target.sharedCacheBytes)
          large.push_back(result);
    llvm::stable_sort(large, [](Value a, Value b) { return tensorBytesOf(a) > tensorBytesOf(b); });
    DenseSet<Operation *> tried;
    for (Value tensor : large) {
      Operation *producer = tensor.getDefiningOp();
      int64_t axis = llvm::find_if(vt::shapeOf(tensor), [](int64_t size) { return size > 1; }) -
                     vt::shapeOf(tensor).begin();
      if (producer->getBlock() != &block || tried.contains(producer))
        continue;
      Ops core = groupsAround(former, tensor, axis, tensorBytesOf(tensor) / 4);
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
        carriedBytes + llvm::sum_of(llvm::map_range(shared, tensorBytesOf), int64_t{0});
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
      fuseRows(former.wrap(cluster.ops, RegionKind::Serial, cluster.loops, tile).getBody().front(),
               former, target);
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
