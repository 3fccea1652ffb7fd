// Rematerialization lowers a function's peak memory. A tensor that is live but unused at the peak
// is dropped, and the kernels that made it run again just before its next use.
#include "compiler/schedule/Liveness.h"
#include "compiler/schedule/Passes.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_REMATERIALIZEPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// The limit on repeated work, as a multiple of the function's own. More would save little memory.
constexpr double kMaxRepeatedWork = 2;
constexpr size_t kMaxKernelsInRecipe = 64;

double workOf(Operation &op) {
  // A kernel without FLOPs is bound by memory. Each of its points takes as long as this many FLOPs.
  constexpr double kWorkOfPoint = 32;
  if (auto group = dyn_cast<vt::GroupOp>(op))
    return group.getFlops() +
           kWorkOfPoint * (group.getFlops() > 0 ? ShapedType::getNumElements(group.getSizes())
                                                : ShapedType::getNumElements(group.getLoopSizes()));
  double work = 0;
  if (auto scan = dyn_cast<vt::ScanOp>(op))
    for (Operation &inner : scan.getBody().front())
      work += static_cast<double>(scan.getLength()) * workOf(inner);
  return work;
}

/// Finds the op of a block during which the live temporaries take the most bytes.
struct MemoryPressure {
  explicit MemoryPressure(Block &block) : liveness(block, /*followsAliases=*/false) {
    int64_t live = 0;
    for (Operation &op : block) {
      for (Value result : op.getResults())
        live += sizeOf(result);
      auto scan = dyn_cast<vt::ScanOp>(op);
      int64_t inside = scan ? MemoryPressure(scan.getBody().front()).peak : 0;
      if (!peakOp || live + inside > peak)
        std::tie(peak, peakOp) = std::pair(live + inside, &op);
      for (Value tensor : liveness.killedBy(op))
        live -= sizeOf(tensor);
    }
  }

  /// Arguments, constants and returned tensors count as 0, since they are not in the arena.
  int64_t sizeOf(Value tensor) const {
    bool isTemporary = isa<OpResult>(tensor) && !tensor.getDefiningOp<vt::ConstantOp>() &&
                       !liveness.isLiveOut(tensor);
    return isTemporary ? vt::denseBytesOf(tensor.getType()) : 0;
  }
  bool isAvailableAtPeak(Value tensor) const {
    return sizeOf(tensor) == 0 || !liveness.lastUseOf(tensor)->isBeforeInBlock(peakOp);
  }

  Liveness liveness;
  int64_t peak = 0;
  Operation *peakOp = nullptr;
};

struct Candidate {
  Value tensor;
  Operation *nextUser = nullptr;
  /// The ops that compute the tensor again, in topological order.
  llvm::SetVector<Operation *> recipe = {};
  double work = 0;
  int64_t savedBytes = 0;
  double merit = 0;
};

class Rematerializer {
public:
  explicit Rematerializer(func::FuncOp function) : function(function) {
    // A reshape keeps its input alive, so each goes just before its one user.
    SmallVector<vt::ReshapeOp> reshapes;
    function.walk([&](vt::ReshapeOp reshape) { reshapes.push_back(reshape); });
    for (vt::ReshapeOp reshape : llvm::reverse(reshapes))
      for (OpOperand &use : llvm::make_early_inc_range(reshape->getUses()))
        use.set(OpBuilder(use.getOwner()).clone(*reshape)->getResult(0));
    eraseUnused(function.front());
    for (Operation &op : function.front())
      allowedWork += kMaxRepeatedWork * workOf(op);
  }

  /// Rematerializes up to `steps` tensors, and returns the number after which the peak was lowest.
  size_t run(int64_t percent, size_t steps) {
    int64_t lowest = MemoryPressure(function.front()).peak;
    int64_t wanted = lowest * percent / 100;
    size_t best = 0;
    for (size_t step = 1; step <= steps && lowest > wanted; ++step) {
      Candidate candidate = chooseIn(function.front(), 1);
      allowedWork -= candidate.work;
      if (!candidate.tensor || allowedWork < 0)
        break;
      apply(candidate);
      if (int64_t peak = MemoryPressure(function.front()).peak; peak < lowest)
        std::tie(lowest, best) = std::pair(peak, step);
    }
    return best;
  }

private:
  void eraseUnused(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (op.use_empty() && op.getNumResults() > 0) {
        op.walk([&](Operation *gone) { repeats.erase(gone); });
        op.erase();
      } else if (auto scan = dyn_cast<vt::ScanOp>(op)) {
        eraseUnused(scan.getBody().front());
      }
    }
  }

  static Operation *nextUserOf(Value tensor, Operation *from) {
    Operation *next = nullptr;
    for (Operation *user : tensor.getUsers())
      if (!user->isBeforeInBlock(from) && (!next || user->isBeforeInBlock(next)))
        next = user;
    return next;
  }

  bool addToRecipe(Operation *op, const MemoryPressure &pressure, Candidate &candidate,
                   size_t depth) const {
    if (candidate.recipe.contains(op))
      return true;
    if (depth + candidate.recipe.size() >= kMaxKernelsInRecipe)
      return false;
    for (Value operand : op->getOperands()) {
      if (pressure.isAvailableAtPeak(operand))
        continue;
      // Keeping a small operand is better than computing that again too.
      if (4 * pressure.sizeOf(operand) <= pressure.sizeOf(candidate.tensor))
        candidate.savedBytes -= pressure.sizeOf(operand);
      else if (!addToRecipe(operand.getDefiningOp(), pressure, candidate, depth + 1))
        return false;
    }
    candidate.recipe.insert(op);
    candidate.work += workOf(*op);
    return true;
  }

  Candidate chooseIn(Block &block, double iterations) const {
    MemoryPressure pressure(block);
    Candidate best;
    if (auto scan = dyn_cast<vt::ScanOp>(pressure.peakOp))
      best = chooseIn(scan.getBody().front(), iterations * static_cast<double>(scan.getLength()));
    for (Operation &op : llvm::make_range(block.begin(), pressure.peakOp->getIterator()))
      for (Value tensor : op.getResults()) {
        Candidate candidate{.tensor = tensor,
                            .nextUser = nextUserOf(tensor, pressure.peakOp),
                            .savedBytes = pressure.sizeOf(tensor)};
        if (candidate.savedBytes == 0 || !candidate.nextUser ||
            candidate.nextUser == pressure.peakOp || !addToRecipe(&op, pressure, candidate, 0))
          continue;
        candidate.work *= iterations;
        // A candidate that extends a run of repeated kernels is charged for the whole run, so that
        // the runs stay about equally long.
        candidate.merit = static_cast<double>(candidate.savedBytes) /
                          (1 + candidate.work + repeats.lookup(candidate.nextUser).workOfRun);
        if (candidate.merit > best.merit)
          best = std::move(candidate);
      }
    return best;
  }

  void apply(const Candidate &candidate) {
    Block &block = *candidate.nextUser->getBlock();
    double workOfRun = candidate.work + repeats.lookup(candidate.nextUser).workOfRun;
    OpBuilder builder(candidate.nextUser);
    IRMapping copies;
    for (Operation *op : candidate.recipe) {
      Repeat &own = repeats[op];
      if (own.identity == 0)
        own.identity = ++identities;
      Repeat repeat{own.identity, workOfRun};
      Operation *copy = builder.clone(*op, copies);
      repeats[copy] = repeat;
      if (!isa<vt::ReshapeOp>(copy))
        copy->setDiscardableAttr(vt::kRematerializedAttr, builder.getUnitAttr());
      // All later uses of the op, or of its other copies, switch to this copy.
      for (Operation &sibling : block)
        if (&sibling != copy && repeats.lookup(&sibling).identity == repeat.identity)
          sibling.replaceUsesWithIf(copy->getResults(), [&](OpOperand &use) {
            return copy->isBeforeInBlock(use.getOwner()) && use.getOwner() != block.getTerminator();
          });
    }
    eraseUnused(block);
  }

  struct Repeat {
    /// An op and all its copies share a number. It is 0 for an op without copies.
    size_t identity = 0;
    double workOfRun = 0;
  };

  func::FuncOp function;
  double allowedWork = 0;
  DenseMap<Operation *, Repeat> repeats;
  size_t identities = 0;
};

struct RematerializePass : impl::RematerializePassBase<RematerializePass> {
  void runOnOperation() override {
    auto percent = getOperation()->getAttrOfType<IntegerAttr>(vt::kKeptPercentAttr);
    if (!percent)
      return;
    // A step may raise the peak before later ones lower it, so a dry run finds where to stop.
    size_t maxSteps = 0;
    getOperation().walk([&](vt::GroupOp) { maxSteps += 4; });
    OwningOpRef<func::FuncOp> dryRun = getOperation().clone();
    size_t steps = Rematerializer(*dryRun).run(percent.getInt(), maxSteps);
    Rematerializer(getOperation()).run(percent.getInt(), steps);
  }
};

} // namespace

} // namespace voltaic::schedule
