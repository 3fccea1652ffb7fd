// A scan without a carry, such as attention's over its heads, has become a region over its
// iterations. A GPU wants all of them at once, but cannot afford their scores in device memory.
//
// Scores are a plane of rows and columns, which a product makes and sums consume. The sums along
// the rows get one kernel, whose blocks own some rows. Those down the columns, such as the
// gradients of the keys and values, get another, which computes the plane again. If a block's rows
// do not fit in shared memory, it goes over them in strips of one chain, once for each sum that
// needs an earlier one.
#include "compiler/target/cuda/Blocks.h"
#include "compiler/target/cuda/Nests.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Policy.h"
#include "compiler/target/cuda/Rewrite.h"

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

using schedule::CommonLoop;
using schedule::Ops;
using schedule::RegionFormer;

/// With fewer rows than this in a block, computing the plane again costs less than loading the
/// other factors for so few.
constexpr int64_t kMinResidentRows = 16;
constexpr int64_t kMaxTileRows = 64;
/// The totals of one row of a sum must fit in shared memory.
constexpr int64_t kMaxSumsInRow = 2048;
/// A smaller plane lies within a few tiles, so a band would skip little.
constexpr int64_t kMinBandedSize = 128;

/// The groups that run over a plane, each with its own loop along the two axes.
struct Plane {
  llvm::MapVector<Operation *, std::array<int64_t, 2>> loops;
  std::array<int64_t, 2> sizes;

  bool sums(Operation *op, size_t axis) const {
    return loops.lookup(op)[axis] >= std::ssize(cast<vt::GroupOp>(op).getSizes());
  }
  bool isProducer(Operation *op) const {
    return loops.contains(op) && !sums(op, 0) && !sums(op, 1);
  }
};

/// Adds the groups that share a tensor of the plane with `group`. Fails if one sees it otherwise.
bool extendPlane(Plane &plane, vt::GroupOp group) {
  const auto [row, column] = plane.loops[group];
  for (const vt::Access &access : group.getAccesses()) {
    if (!access.runsAlong(row) || !access.runsAlong(column) ||
        Value(access.tensor).getParentBlock() != group->getBlock())
      continue;
    Ops others(access.tensor.getUsers());
    others.push_back(access.tensor.getDefiningOp());
    for (Operation *op : others) {
      if (isa<vt::RegionYieldOp>(op))
        continue;
      if (!isa<vt::GroupOp>(op) || op->getBlock() != group->getBlock() || !access.isPlain())
        return false;
      for (const vt::Access &other : cast<vt::GroupOp>(op).getAccesses()) {
        if (other.tensor != access.tensor)
          continue;
        std::array own{other.loops[access.axisAlong(row)], other.loops[access.axisAlong(column)]};
        if (!other.isPlain() || plane.loops.insert({op, own}).first->second != own)
          return false;
      }
    }
  }
  return true;
}

/// Finds the plane of `seed`, if that is a product of two tensors that vary with the iteration.
std::optional<Plane> findPlane(vt::GroupOp seed) {
  const int64_t outer = std::ssize(vt::alongOf(seed));
  auto isShared = [&](const vt::Access &access) {
    return access.role == vt::Access::Role::Term && !access.runsAlong(outer - 1) &&
           seed.getSizes()[outer - 1] > 1;
  };
  if (seed.getKind() != GroupKind::Contract || std::ssize(seed.getSizes()) != outer + 2 ||
      llvm::any_of(seed.getAccesses(), isShared))
    return std::nullopt;
  Plane plane{{}, {seed.getSizes()[outer], seed.getSizes()[outer + 1]}};
  plane.loops[seed] = {outer, outer + 1};
  bool hasSums = false;
  for (size_t next = 0; next < plane.loops.size(); ++next) {
    auto group = cast<vt::GroupOp>(plane.loops.begin()[static_cast<ptrdiff_t>(next)].first);
    int64_t points = ShapedType::getNumElements(group.getSizes().drop_front(outer));
    bool isRegular = plane.isProducer(group)
                         ? points == plane.sizes[0] * plane.sizes[1]
                         : group.getSummed().size() == 1 && !group.getLive() &&
                               points <= kMaxSumsInRow * plane.sizes[plane.sums(group, 0) ? 1 : 0];
    if (!isRegular || touchesBlocks(group) || !extendPlane(plane, group))
      return std::nullopt;
    hasSums |= !plane.isProducer(group);
  }
  return hasSums ? std::optional(plane) : std::nullopt;
}

class PlaneTiler {
public:
  PlaneTiler(Plane plane, const RegionFormer &former, const GpuTarget &gpu)
      : plane(std::move(plane)), former(former), gpu(gpu) {}

  void run() {
    // For each axis, the groups whose results leave a kernel that is cut along it.
    std::array<Ops, 2> roots;
    for (Operation *op : inOrder(llvm::make_first_range(plane.loops))) {
      if (!plane.isProducer(op))
        roots[plane.sums(op, 0) ? 1 : 0].push_back(op);
      else if (Operation *exporter = splitOffExports(op))
        roots[0].push_back(exporter);
    }
    std::array<Ops, 2> members{isolate(roots[0]), isolate(roots[1])};
    eraseUnused();
    for (size_t axis : {0, 1})
      if (!roots[axis].empty())
        formKernel(roots[axis], members[axis], axis);
  }

private:
  static Ops inOrder(auto &&range) {
    Ops ops(range.begin(), range.end());
    llvm::sort(ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
    return ops;
  }

  /// Prunes a copy of `original`, and adds what is left of it to the plane.
  Operation *adopt(Operation *copy, Operation *original) {
    vt::GroupOp pruned = prune(cast<vt::GroupOp>(copy));
    if (pruned)
      plane.loops.insert({pruned, plane.loops.lookup(original)});
    return pruned;
  }

  /// Returns a copy of `producer` that serves its users outside the plane, if it has any.
  Operation *splitOffExports(Operation *producer) {
    Operation *copy = OpBuilder(producer).clone(*producer);
    producer->replaceUsesWithIf(
        copy, [&](OpOperand &use) { return !plane.loops.contains(use.getOwner()); });
    return adopt(copy, producer);
  }

  /// Gives `roots` copies of the producers that they need, and returns both.
  Ops isolate(ArrayRef<Operation *> roots) {
    llvm::SetVector<Operation *> needed(llvm::from_range, roots);
    for (size_t next = 0; next < needed.size(); ++next)
      for (Value operand : needed[next]->getOperands())
        if (plane.isProducer(operand.getDefiningOp()))
          needed.insert(operand.getDefiningOp());
    const Ops producers = inOrder(needed.getArrayRef().drop_front(roots.size()));
    IRMapping copies;
    for (Operation *producer : producers)
      OpBuilder(producer).clone(*producer, copies);
    for (Operation *root : roots)
      for (OpOperand &operand : root->getOpOperands())
        operand.set(copies.lookupOrDefault(operand.get()));
    Ops members(roots);
    for (Operation *producer : llvm::reverse(producers))
      if (Operation *copy = adopt(copies.lookup(producer), producer))
        members.push_back(copy);
    replaced.insert_range(producers);
    return inOrder(members);
  }

  /// Erases the producers that copies have replaced, and those that had only exports.
  void eraseUnused() {
    for (Operation *op : llvm::make_first_range(plane.loops))
      if (op->use_empty())
        replaced.insert(op);
    for (Operation *op : llvm::reverse(inOrder(replaced.takeVector()))) {
      plane.loops.erase(op);
      op->erase();
    }
  }

  /// The loops along which blocks can divide `ops`, and which of them runs over the rows.
  struct Loops {
    SmallVector<CommonLoop> all;
    std::optional<size_t> rows = {};
    /// One index of each loop that can be cut.
    vt::Shape tile = {};
  };

  Loops loopsOf(ArrayRef<Operation *> ops, vt::GroupOp root, size_t axis) const {
    if (!llvm::all_of(ops, schedule::canJoinRegion) || llvm::any_of(ops, touchesBlocks))
      return {};
    Loops loops{former.enclosingLoops(ops)};
    if (vt::RegionOp outer = vt::regionOf(root))
      loops.tile.assign(outer.getTile());
    auto canCut = [](const CommonLoop &loop) { return loop.isCuttable && !loop.isSummed; };
    for (auto [loop, size] : llvm::zip_equal(loops.all, loops.tile))
      size = canCut(loop) ? 1 : size;
    const std::array<int64_t, 2> own = plane.loops.lookup(root);
    for (int64_t loop = std::ssize(loops.all); loop < std::ssize(root.getSizes()); ++loop) {
      std::optional<CommonLoop> common = former.follow(ops, root, loop);
      if (loop == own[1 - axis] || !common || !canCut(*common))
        continue;
      if (loop == own[axis])
        loops.rows = loops.all.size();
      loops.all.push_back(std::move(*common));
      loops.tile.push_back(1);
    }
    return loops;
  }

  bool fitsWholeRows(ArrayRef<Operation *> ops, Loops loops, size_t axis) const {
    loops.tile[*loops.rows] = std::min(kMinResidentRows, plane.sizes[axis]);
    Sketch sketch;
    Task kernel = sketch.fused(ops, loops.all, loops.tile);
    return plane.sizes[1 - axis] <= vt::kChainLength || placeTiles(kernel, gpu.regionBytes).empty();
  }

  /// Sorts `roots` by the number of others that they wait for, one after another.
  static SmallVector<Ops> stagesOf(ArrayRef<Operation *> roots, ArrayRef<Operation *> ops) {
    SmallVector<Ops> stages;
    DenseMap<Operation *, size_t> readyAt;
    for (Operation *op : ops) {
      size_t stage = 0;
      for (Value operand : op->getOperands())
        stage = std::max(stage, readyAt.lookup(operand.getDefiningOp()));
      if (llvm::is_contained(roots, op)) {
        stages.resize(std::max(stages.size(), stage + 1));
        stages[stage++].push_back(op);
      }
      readyAt[op] = stage;
    }
    return stages;
  }

  void formKernel(ArrayRef<Operation *> roots, ArrayRef<Operation *> members, size_t axis) {
    auto root = cast<vt::GroupOp>(roots.front());
    Ops ops = former.convexHull(members);
    Loops loops = loopsOf(ops, root, axis);
    if (!loops.rows)
      return;
    SmallVector<Ops> stripLoops;
    if (!fitsWholeRows(ops, loops, axis)) {
      Ops all;
      for (const Ops &stage : stagesOf(roots, ops))
        llvm::append_range(all, stripLoops.emplace_back(isolate(stage)));
      eraseUnused();
      ops = former.convexHull(all);
      loops = loopsOf(ops, root, axis);
      if (!loops.rows)
        return;
    }

    CommonLoop columns{plane.sizes[1 - axis]};
    for (Operation *op : ops)
      if (plane.loops.contains(op))
        columns.own[op] = plane.loops[op][1 - axis];
    std::optional<schedule::Band> band;
    if (std::ranges::min(plane.sizes) >= kMinBandedSize)
      band = schedule::findBand(ops, loops.all[*loops.rows], columns);
    if (band) {
      loops.all.push_back(columns);
      loops.tile.push_back(columns.size);
    }
    vt::RegionOp kernel = former.wrap(ops, vt::RegionKind::Parallel, loops.all, loops.tile);
    if (band)
      schedule::addBand(kernel, *band, static_cast<int64_t>(*loops.rows),
                        std::ssize(loops.all) - 1);
    for (const Ops &stripLoop : stripLoops) {
      SmallVector<CommonLoop> inner = former.enclosingLoops(stripLoop);
      vt::Shape tile = loops.tile;
      if (!band) {
        inner.push_back(columns);
        tile.emplace_back();
      }
      tile.back() = vt::kChainLength;
      former.wrap(stripLoop, vt::RegionKind::Serial, inner, tile);
    }
    plane.loops.remove_if([&](const auto &entry) { return kernel->isAncestor(entry.first); });
    chooseRows(kernel, *loops.rows);
  }

  /// Gives a block the number of rows that is fastest among those that fit.
  void chooseRows(vt::RegionOp kernel, size_t loop) const {
    auto setRows = [&](int64_t rows) {
      kernel.walk([&](vt::RegionOp region) {
        vt::Shape tile(region.getTile());
        tile[loop] = rows;
        region.setTile(tile);
      });
    };
    std::pair<double, int64_t> best{std::numeric_limits<double>::infinity(), 1};
    const int64_t size = kernel.getSizes()[loop];
    for (auto most = std::min<int64_t>(kMaxTileRows, llvm::PowerOf2Ceil(size)); most > 0;
         most /= 2) {
      setRows(std::min(most, size));
      Sketch sketch;
      Task task = sketch.kernel(kernel);
      if (!placeTiles(task, gpu.regionBytes).empty())
        continue;
      double cycles = estimateCycles(task, gpu);
      if (cycles >= best.first)
        break;
      best = {cycles, std::min(most, size)};
    }
    setRows(best.second);
  }

  Plane plane;
  const RegionFormer &former;
  const GpuTarget &gpu;
  llvm::SetVector<Operation *> replaced;
};

/// The iterations run together while no temporary but the scores grows too large.
void tileScan(vt::RegionOp scan, const RegionFormer &former, const GpuTarget &gpu) {
  SmallVector<Plane, 1> planes;
  auto planeOf = [&](Operation *op) {
    return llvm::find_if(planes, [&](const Plane &plane) { return plane.loops.contains(op); });
  };
  auto isTaken = [&](Operation *op) { return planeOf(op) != planes.end(); };
  for (vt::GroupOp seed : scan.getOps<vt::GroupOp>())
    if (std::optional<Plane> plane = isTaken(seed) ? std::nullopt : findPlane(seed);
        plane && llvm::none_of(llvm::make_first_range(plane->loops), isTaken))
      planes.push_back(std::move(*plane));

  vt::Shape tile = scan.getExtent();
  int64_t largest = 1;
  for (Operation &op : scan.getBody().front())
    for (Value result : op.getResults())
      if (!vt::yieldedAs(result) && !(isTaken(&op) && planeOf(&op)->isProducer(&op)))
        largest = std::max(largest, vt::denseBytesOf(result.getType()) /
                                        ShapedType::getNumElements(scan.getSizes()));
  largest *= ShapedType::getNumElements(ArrayRef(tile).drop_back());
  const int64_t length = tile.back();
  tile.back() = llvm::divideCeilSigned(
      length,
      llvm::divideCeilSigned(length, std::max<int64_t>(gpu.maxTemporaryBytes / largest, 1)));
  scan.setKind(vt::RegionKind::Serial);
  scan.setTile(tile);
  for (vt::RegionOp inner : llvm::to_vector(scan.getOps<vt::RegionOp>()))
    tileScan(inner, former, gpu);
  if (tile.back() == length && scan.getOps<vt::RegionOp>().empty())
    RegionFormer::unwrap(scan);
  for (Plane &plane : planes)
    PlaneTiler(std::move(plane), former, gpu).run();
}

/// Moves each guard of a band into the epilogue that makes its tensor, which saves reading that.
void mergeGuards(Block &block) {
  // The flag of each scalar and each kind of test, as an operand, which follows it to a new group.
  DenseMap<std::pair<Value, size_t>, OpOperand *> flags;
  SmallVector<OpOperand *> uses;
  block.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto end = dyn_cast<vt::RegionYieldOp>(op))
      llvm::append_range(uses, llvm::make_pointer_range(end.getGuardsMutable()));
    return isa<vt::GroupOp, vt::ScanOp>(op) ? WalkResult::skip() : WalkResult::advance();
  });
  for (OpOperand *use : uses) {
    auto guard = use->get().getDefiningOp<vt::GroupOp>();
    Value tensor = vt::storageRootOf(guard.getInputs().front());
    auto producer = tensor.getDefiningOp<vt::GroupOp>();
    if (!schedule::canJoinRegion(producer) || producer->getBlock() != guard->getBlock() ||
        producer.getSizes().empty())
      continue;
    Block &test = guard.getEpilogue().front();
    auto [known, isNew] = flags.try_emplace({scalarOf(tensor), test.getOperations().size()}, use);
    if (isNew) {
      IRMapping scalars;
      scalars.map(test.getArgument(0), scalarOf(tensor));
      OpBuilder builder(producer.getEpilogue().front().getTerminator());
      for (Operation &op : test.without_terminator())
        builder.clone(op, scalars);
      use->set(addResult(producer, scalars.lookup(scalarOf(use->get())), use->get().getType(), {}));
    }
    use->set(known->second->get());
    guard.erase();
  }
}

} // namespace

void tileScans(Block &block, const RegionFormer &former, const GpuTarget &gpu) {
  for (vt::RegionOp scan : llvm::to_vector(block.getOps<vt::RegionOp>()))
    tileScan(scan, former, gpu);
  mergeGuards(block);
}

} // namespace voltaic::cuda
