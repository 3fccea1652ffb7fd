// A temporary that outgrows the level-2 cache goes to DRAM and back. If all that happens between
// its birth and its last use can run on a piece of the batch at a time, it stays in the cache
// instead, at the price of more and smaller launches. A weight's gradient is carried from piece to
// piece.
//
// In a chunk of the batch, such a gradient has up to three parts, of which the *head* ends the
// chain that the chunk before left open. The others start from its result, so they cannot share its
// region. It needs only the first terms, though, which a small region of its own computes once
// more.
#include "compiler/target/cuda/Blocks.h"
#include "compiler/target/cuda/Cost.h"
#include "compiler/target/cuda/Nests.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Policy.h"
#include "compiler/target/cuda/Rewrite.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// These bound the search, and the commands that a plan holds.
constexpr size_t kMaxGroupsInPiece = 32;
constexpr int64_t kMaxDistanceInPiece = 64;
constexpr int64_t kMaxPieceCount = 256;
/// The fewest pieces that a temporary is cut into for the sake of memory.
constexpr int64_t kMinPieceCount = 4;

using schedule::tensorBytesOf;

/// A part of a sum cannot share a kernel, but it can be carried like a whole one.
bool canRunInPieces(Operation *op) {
  auto group = dyn_cast<vt::GroupOp>(op);
  return schedule::canJoinRegion(op) || (group && vt::Part::of(group) && group.sumsInChains());
}

class PiecePlanner {
public:
  PiecePlanner(Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu)
      : block(block), former(former), gpu(gpu) {
    for (Operation &op : block)
      positions.try_emplace(&op, positions.size());
  }

  void run() {
    SmallVector<Value> large;
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      for (Value result : group.getResults())
        if (missRate(tensorBytesOf(result), gpu) > 0)
          large.push_back(result);
    llvm::stable_sort(large, [](Value a, Value b) { return tensorBytesOf(a) > tensorBytesOf(b); });
    DenseSet<Value> tried;
    for (Value tensor : large) {
      if (tensor.getParentBlock() != &block || tried.contains(tensor) || !gather(tensor))
        continue;
      tried.insert_range(inner);
      if (std::optional<vt::Shape> tile = chooseTile(); tile && separateHeads())
        former.wrap(former.convexHull(ops), vt::RegionKind::Serial, loops, *tile);
    }
  }

private:
  /// The loops of `seed` from `begin` on, before `end`, for as long as `candidates` can be cut.
  SmallVector<schedule::CommonLoop> cuttableLoops(ArrayRef<Operation *> candidates,
                                                  vt::GroupOp seed, int64_t begin,
                                                  int64_t end) const {
    SmallVector<schedule::CommonLoop> found;
    for (int64_t loop : llvm::seq(begin, end)) {
      if (seed.getLoopSizes()[loop] == 1)
        continue;
      std::optional<schedule::CommonLoop> common = former.follow(candidates, seed, loop);
      if (!common || !common->isCuttable || !schedule::canCarry(candidates, *common))
        break;
      found.push_back(std::move(*common));
    }
    return found;
  }

  /// Each piece reads the weights again, so it may well be larger than other temporaries.
  int64_t maxPieceBytes() const { return kMinPieceCount * gpu.maxTemporaryBytes; }

  /// A smaller factor is better kept whole, since a weight's gradient then needs no carrying.
  bool isTooLargeInBlocks(Value tensor) const {
    return vt::blocksOf(tensor) && tensorBytesOf(tensor) > maxPieceBytes();
  }

  /// Collects the groups around `first`, and around the tensors of about its size that they touch.
  bool gather(Value first) {
    auto seed = first.getDefiningOp<vt::GroupOp>();
    ops.clear();
    heads.clear();
    llvm::SetVector<Value> tensors;
    tensors.insert(first);
    for (size_t next = 0; next < tensors.size(); ++next) {
      const schedule::Ops users(tensors[next].getUsers());
      if (!grow(seed, tensors[next], users) && !grow(seed, tensors[next], upToQuantizer(users)))
        continue;
      for (Operation *op : ops)
        for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
          if (2 * tensorBytesOf(tensor) >= tensorBytesOf(first) || isTooLargeInBlocks(tensor))
            tensors.insert(tensor);
    }
    return !ops.empty();
  }

  /// A quantizer gains from finding a tensor in the cache, even if later users will not. Returns
  /// the users that come no later than one, which are none if there is none.
  static schedule::Ops upToQuantizer(ArrayRef<Operation *> users) {
    return llvm::filter_to_vector(users, [&](Operation *user) {
      return llvm::any_of(schedule::groupsOf(users), [&](vt::GroupOp other) {
        return other.getKind() == GroupKind::Quantize && other->getBlock() == user->getBlock() &&
               !other->isBeforeInBlock(user);
      });
    });
  }

  /// Adds the producer of `tensor` and `users` to the candidate. Returns whether it could.
  bool grow(vt::GroupOp seed, Value tensor, ArrayRef<Operation *> users) {
    auto isNear = [&](Operation *op) {
      return op && op->getBlock() == &block && canRunInPieces(op) &&
             std::abs(positions.lookup(op) - positions.lookup(seed)) <= kMaxDistanceInPiece;
    };
    schedule::Ops grown = ops;
    llvm::append_range(grown, heads);
    grown.push_back(tensor.getDefiningOp());
    llvm::append_range(grown, users);
    if ((users.empty() && !tensor.use_empty()) || !llvm::all_of(grown, isNear))
      return false;
    grown = former.convexHull(grown);
    if (grown.size() > kMaxGroupsInPiece || !llvm::all_of(grown, canRunInPieces))
      return false;
    auto isHead = [&](Operation *op) {
      auto isMember = [&](Operation *user) { return llvm::is_contained(grown, user); };
      return isa<vt::GroupOp>(op) && endsInFirstChain(cast<vt::GroupOp>(op)) &&
             llvm::any_of(op->getUsers(), isMember);
    };
    schedule::Ops others = llvm::filter_to_vector(grown, std::not_fn(isHead));
    SmallVector<schedule::CommonLoop> common =
        cuttableLoops(others, seed, 0, std::max<int64_t>(std::ssize(seed.getSizes()) - 1, 1));
    if (common.empty())
      return false;
    ops = std::move(others);
    heads = llvm::filter_to_vector(grown, isHead);
    inner = schedule::innerTensorsOf(grown);
    loops = std::move(common);
    return true;
  }

  /// Gives the heads a region with copies of the groups that they need. Returns whether it could.
  bool separateHeads() {
    if (heads.empty())
      return true;
    llvm::SetVector<Operation *> needed(llvm::from_range, heads);
    for (size_t next = 0; next < needed.size(); ++next)
      for (Value operand : needed[next]->getOperands())
        if (llvm::is_contained(ops, operand.getDefiningOp()))
          needed.insert(operand.getDefiningOp());
    schedule::Ops members = needed.takeVector();
    llvm::sort(members, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });

    auto head = cast<vt::GroupOp>(heads.front());
    SmallVector<schedule::CommonLoop> summed =
        cuttableLoops(members, head, std::ssize(head.getSizes()), std::ssize(head.getLoopSizes()));
    // The first tile is the least that holds a chain.
    vt::Shape tile;
    int64_t terms = llvm::product_of(head.getSummed());
    bool savesWork = false;
    for (const schedule::CommonLoop &loop : summed) {
      terms /= loop.size;
      bool isShortened = tile.empty() || tile.back() == 1;
      tile.push_back(isShortened
                         ? std::min(loop.size, llvm::divideCeilSigned(vt::kChainLength, terms))
                         : loop.size);
      savesWork |= tile.back() < loop.size;
    }
    if (!savesWork || !schedule::RegionFormer::keepsOrder(members, summed, tile))
      return false;

    IRMapping copies;
    for (Operation *op : members)
      if (!llvm::is_contained(heads, op))
        OpBuilder(op).clone(*op, copies);
    for (Operation *op : heads)
      for (OpOperand &operand : op->getOpOperands())
        operand.set(copies.lookupOrDefault(operand.get()));
    for (Operation *&op : llvm::reverse(members)) {
      Operation *original = std::exchange(op, copies.lookupOrDefault(op));
      if (op != original && isa<vt::GroupOp>(op))
        op = prune(cast<vt::GroupOp>(op));
      else if (op->use_empty())
        std::exchange(op, nullptr)->erase();
      for (schedule::CommonLoop &loop : summed)
        loop.own.insert_or_assign(op, loop.in(original));
    }
    llvm::erase(members, nullptr);
    former.wrap(members, vt::RegionKind::Serial, summed, tile);
    return true;
  }

  bool leavesChainsOpen(ArrayRef<int64_t> tile) const {
    return llvm::any_of(schedule::groupsOf(ops), [&](vt::GroupOp group) {
      SmallVector<int64_t> sizes = group.getLoopSizes();
      for (auto [loop, size] : llvm::zip_equal(loops, tile))
        sizes[loop.in(group)] = size;
      return vt::leavesChainsOpen(group, sizes);
    });
  }

  vt::Shape loopSizes() const {
    return llvm::map_to_vector(loops, [](const schedule::CommonLoop &loop) { return loop.size; });
  }
  int64_t countOf(ArrayRef<int64_t> tile) const { return vt::countTiles(loopSizes(), tile); }

  /// A tensor that no product or quantizer touches is going to stay in the shared memory of a fused
  /// kernel.
  bool staysInKernel(Value tensor) const {
    auto staysApart = [](Operation *op) {
      return schedule::isContraction(op) || touchesBlocks(op);
    };
    return llvm::is_contained(inner, tensor) && !staysApart(tensor.getDefiningOp()) &&
           llvm::none_of(tensor.getUsers(), staysApart);
  }

  struct Estimate {
    double cycles;
    bool fitsCache;
  };

  Estimate estimate(ArrayRef<int64_t> tile) const {
    const int64_t count = countOf(tile);
    // Totals are read and written, and so are open chains.
    const int64_t carriedTouches = leavesChainsOpen(tile) ? 4 : 2;
    Sketch sketch;
    SmallVector<Task, 0> kernels;
    DenseMap<const Buffer *, int64_t> touched;
    for (vt::GroupOp group : schedule::groupsOf(ops)) {
      Nest &nest = kernels.emplace_back(sketch.lone(group)).nests.front();
      for (auto [loop, size] : llvm::zip_equal(loops, tile))
        nest.sizes[loop.in(group)] = size;
      nest.forEachOperand([&](const Operand &operand, bool) {
        if (!staysInKernel(sketch.tensorOf(operand.view.buffer)))
          touched[operand.view.buffer] = nest.touchedBytes(operand);
      });
    }
    const int64_t workingSet = llvm::sum_of(llvm::make_second_range(touched), int64_t{0});
    double cycles = 0;
    // Only the first touch of a piece of a tensor from outside is sure to miss.
    DenseSet<const Buffer *> fetched;
    for (const Task &kernel : kernels) {
      double dramBytes = 0;
      kernel.forEachOperand([&](const Operand &operand, bool writes) {
        const Buffer *buffer = operand.view.buffer;
        int64_t bytes = touched.lookup(buffer);
        bool isCut = bytes < buffer->bytes();
        bool isCold = isCut && !llvm::is_contained(inner, sketch.tensorOf(buffer)) &&
                      fetched.insert(buffer).second;
        bool isCarried = writes && !isCut && count > 1;
        dramBytes += double(isCarried ? carriedTouches * bytes : bytes) *
                     missRate(isCold ? count * workingSet : workingSet, gpu);
      });
      cycles += estimateCycles(kernel, gpu, dramBytes);
    }
    return {double(count) * cycles, workingSet <= gpu.cacheBytes};
  }

  /// If the inner tensors dwarf all that enters and leaves, as logits do, pieces lower the peak of
  /// memory so much that they are taken at any price. Returns how many there should be, or else 0.
  int64_t neededPieces() const {
    int64_t largestInner = 0;
    int64_t largestOuter = 0;
    for (Operation *op : ops)
      for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
        if (int64_t &largest = llvm::is_contained(inner, schedule::aliasRootOf(tensor))
                                   ? largestInner
                                   : largestOuter;
            !staysInKernel(tensor))
          largest = std::max(largest, tensorBytesOf(tensor));
    if (largestInner <= gpu.cacheBytes || largestInner < 2 * largestOuter)
      return 0;
    return std::max(kMinPieceCount, largestInner / maxPieceBytes());
  }

  std::optional<vt::Shape> chooseTile() const {
    // The estimates are too rough to act on a smaller gain.
    constexpr double kMinGain = 0.05;
    vt::Shape tile = loopSizes();
    const int64_t needed = neededPieces();
    // A tile is judged by the pieces that it lacks, and then by its time.
    std::pair<int64_t, double> least{needed, (1 - kMinGain) * estimate(tile).cycles};
    std::optional<vt::Shape> best;
    for (int64_t &size : tile)
      while (size > 1) {
        size = static_cast<int64_t>(llvm::bit_floor<uint64_t>(size - 1));
        if (countOf(tile) > kMaxPieceCount)
          return best;
        // Open chains double what is carried, which only a need for pieces can justify.
        if (!schedule::RegionFormer::keepsOrder(ops, loops, tile) ||
            (needed == 0 && (!heads.empty() || leavesChainsOpen(tile))))
          continue;
        auto [cycles, fitsCache] = estimate(tile);
        std::pair own{std::max<int64_t>(needed - countOf(tile), 0), cycles};
        if ((needed > 0 || fitsCache) && own < least)
          std::tie(least, best) = std::pair(own, tile);
      }
    return best;
  }

  Block &block;
  const schedule::RegionFormer &former;
  const GpuTarget &gpu;
  DenseMap<Operation *, int64_t> positions;
  /// The candidate for the next region.
  schedule::Ops ops;
  /// The heads of the sums among `ops`, which are not among them.
  schedule::Ops heads;
  SmallVector<schedule::CommonLoop> loops;
  SmallVector<Value> inner;
};

} // namespace

void takeInPieces(Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu) {
  PiecePlanner(block, former, gpu).run();
}

} // namespace voltaic::cuda
