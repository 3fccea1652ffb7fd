// A temporary that outgrows the level-2 cache goes to DRAM and back. If all that happens between
// its birth and its last use can run on a piece of the batch at a time, it stays in the cache
// instead, at the price of more and smaller launches. A weight's gradient is carried from piece to
// piece.
#include "compiler/target/cuda/Cost.h"
#include "compiler/target/cuda/Nests.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Policy.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// These bound the search, and the commands that a plan holds.
constexpr size_t kMaxGroupsInPiece = 32;
constexpr int64_t kMaxDistanceInPiece = 64;
constexpr int64_t kMaxPieceCount = 256;

int64_t bytesOfTensor(Value tensor) { return vt::denseBytesOf(tensor.getType()); }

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
        if (missRate(bytesOfTensor(result), gpu) > 0)
          large.push_back(result);
    llvm::stable_sort(large, [](Value a, Value b) { return bytesOfTensor(a) > bytesOfTensor(b); });
    DenseSet<Value> tried;
    for (Value tensor : large) {
      if (tensor.getParentBlock() != &block || tried.contains(tensor) || !gather(tensor))
        continue;
      inner = schedule::innerTensorsOf(ops);
      tried.insert_range(inner);
      if (std::optional<vt::Shape> tile = chooseTile())
        former.wrap(ops, vt::RegionKind::Serial, loops, *tile);
    }
  }

private:
  /// The leading loops of `seed` along which `candidates` can be cut. Only chains are carried.
  SmallVector<schedule::CommonLoop> leadingLoops(ArrayRef<Operation *> candidates,
                                                 vt::GroupOp seed) const {
    SmallVector<schedule::CommonLoop> found;
    for (int64_t loop = 0; loop < std::max<int64_t>(std::ssize(seed.getSizes()) - 1, 1); ++loop) {
      std::optional<schedule::CommonLoop> common = former.follow(candidates, seed, loop);
      auto canCarry = [&](vt::GroupOp group) {
        return common->in(group) < std::ssize(group.getSizes()) || group.sumsInChains();
      };
      if (!common || !common->isCuttable || !llvm::all_of(schedule::groupsOf(candidates), canCarry))
        break;
      found.push_back(std::move(*common));
    }
    return found;
  }

  /// Collects the groups around `first`, and around the tensors of about its size that they touch.
  bool gather(Value first) {
    auto seed = first.getDefiningOp<vt::GroupOp>();
    ops.clear();
    llvm::SetVector<Value> tensors;
    tensors.insert(first);
    auto isNear = [&](Operation *op) {
      return op && op->getBlock() == &block && schedule::canJoinRegion(op) &&
             std::abs(positions.lookup(op) - positions.lookup(seed)) <= kMaxDistanceInPiece;
    };
    for (size_t next = 0; next < tensors.size(); ++next) {
      schedule::Ops grown = ops;
      grown.push_back(tensors[next].getDefiningOp());
      llvm::append_range(grown, tensors[next].getUsers());
      if (!llvm::all_of(grown, isNear))
        continue;
      grown = former.convexHull(grown);
      if (grown.size() > kMaxGroupsInPiece || !llvm::all_of(grown, schedule::canJoinRegion))
        continue;
      SmallVector<schedule::CommonLoop> common = leadingLoops(grown, seed);
      if (common.empty())
        continue;
      ops = std::move(grown);
      loops = std::move(common);
      for (Operation *op : ops)
        for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
          if (2 * bytesOfTensor(tensor) >= bytesOfTensor(first))
            tensors.insert(tensor);
    }
    return !ops.empty();
  }

  /// Whether each piece of a carried sum begins a chain, so that only its total has to be carried.
  bool cutsBetweenChains(ArrayRef<int64_t> tile) const {
    for (vt::GroupOp group : schedule::groupsOf(ops)) {
      SmallVector<int64_t> sizes = group.getLoopSizes();
      for (auto [loop, size] : llvm::zip_equal(loops, tile))
        if (int64_t own = loop.in(group);
            size < loop.size && own >= std::ssize(group.getSizes()) &&
            size * ShapedType::getNumElements(ArrayRef(sizes).drop_front(own + 1)) %
                    vt::kChainLength !=
                0)
          return false;
    }
    return schedule::RegionFormer::keepsOrder(ops, loops, tile);
  }

  int64_t countOf(ArrayRef<int64_t> tile) const {
    int64_t count = 1;
    for (auto [loop, size] : llvm::zip_equal(loops, tile))
      count *= llvm::divideCeilSigned(loop.size, size);
    return count;
  }

  /// A tensor that no product touches is going to stay in the shared memory of a fused kernel.
  bool staysInKernel(Value tensor) const {
    auto isProduct = [](Operation *op) {
      auto group = dyn_cast<vt::GroupOp>(op);
      return group && group.getKind() == GroupKind::Contract;
    };
    return llvm::is_contained(inner, tensor) && !isProduct(tensor.getDefiningOp()) &&
           llvm::none_of(tensor.getUsers(), isProduct);
  }

  struct Estimate {
    double cycles;
    bool fitsCache;
  };

  Estimate estimate(ArrayRef<int64_t> tile) const {
    const int64_t count = countOf(tile);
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
        dramBytes += double(isCarried ? 2 * bytes : bytes) *
                     missRate(isCold ? count * workingSet : workingSet, gpu);
      });
      cycles += estimateCycles(kernel, gpu, dramBytes);
    }
    return {double(count) * cycles, workingSet <= gpu.cacheBytes};
  }

  /// If the inner tensors dwarf all that enters and leaves, as logits do, pieces lower the peak of
  /// memory so much that they are taken at any price. Returns how many there should be, or else 0.
  int64_t neededPieces() const {
    constexpr int64_t kMinPieceCount = 4;
    int64_t largestInner = 0;
    int64_t largestOuter = 0;
    for (Operation *op : ops)
      for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
        if (int64_t &largest = llvm::is_contained(inner, schedule::aliasRootOf(tensor))
                                   ? largestInner
                                   : largestOuter;
            !staysInKernel(tensor))
          largest = std::max(largest, bytesOfTensor(tensor));
    if (largestInner <= gpu.cacheBytes || largestInner < 2 * largestOuter)
      return 0;
    // Each piece reads the weights again, so it may well be larger than other temporaries.
    return std::max(kMinPieceCount, largestInner / (kMinPieceCount * gpu.maxTemporaryBytes));
  }

  std::optional<vt::Shape> chooseTile() const {
    // The estimates are too rough to act on a smaller gain.
    constexpr double kMinGain = 0.05;
    vt::Shape tile = llvm::map_to_vector(loops, [](const auto &loop) { return loop.size; });
    const int64_t needed = neededPieces();
    // A tile is judged by the pieces that it lacks, and then by its time.
    std::pair<int64_t, double> least{needed, (1 - kMinGain) * estimate(tile).cycles};
    std::optional<vt::Shape> best;
    for (int64_t &size : tile)
      while (size > 1) {
        size = static_cast<int64_t>(llvm::bit_floor<uint64_t>(size - 1));
        if (countOf(tile) > kMaxPieceCount)
          return best;
        if (!cutsBetweenChains(tile))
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
  SmallVector<schedule::CommonLoop> loops;
  SmallVector<Value> inner;
};

} // namespace

void takeInPieces(Block &block, const schedule::RegionFormer &former, const GpuTarget &gpu) {
  PiecePlanner(block, former, gpu).run();
}

} // namespace voltaic::cuda
