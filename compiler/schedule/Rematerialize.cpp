// Rematerialization lowers a function's peak memory. A tensor that is live but unused at the peak
// is dropped, and the kernels that made it run again just before its next use.
#include "compiler/ir/Tables.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"

#include <llvm/ADT/SetVector.h>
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

/// Finds the op of a block during which the live temporaries take the most bytes. Every step of the
/// search does so anew, so it takes a single backward sweep.
struct MemoryPressure {
  /// `bytesOfType` is a cache.
  MemoryPressure(Block &block, DenseMap<Type, int64_t> &bytesOfType) {
    lives.reserve(2 * block.getOperations().size());
    int64_t live = 0;
    int64_t time = 0;
    auto touch = [&](Value tensor) {
      auto [life, isLastUse] = lives.try_emplace(tensor, Life{time});
      if (isLastUse && time < 0 && isa<OpResult>(tensor) &&
          !tensor.getDefiningOp<vt::ConstantOp>() && !vt::putInto(tensor)) {
        auto [bytes, isNew] = bytesOfType.try_emplace(tensor.getType());
        if (isNew)
          bytes->second = tensorBytesOf(tensor);
        live += life->second.bytes = bytes->second;
      }
      return life->second.bytes;
    };
    for (Operation &op : llvm::reverse(block)) {
      int64_t made = 0;
      for (Value result : op.getResults())
        made += touch(result);
      for (Value operand : op.getOperands())
        touch(operand);
      std::unique_ptr<MemoryPressure> inside;
      if (auto scan = dyn_cast<vt::ScanOp>(op))
        inside = std::make_unique<MemoryPressure>(scan.getBody().front(), bytesOfType);
      if (int64_t total = live + (inside ? inside->peak : 0); total >= peak) {
        peak = total;
        peakOp = &op;
        peakTime = time;
        insidePeak = std::move(inside);
      }
      live -= made;
      --time;
    }
  }

  int64_t sizeOf(Value tensor) const { return lives.at(tensor).bytes; }
  bool isAvailableAtPeak(Value tensor) const {
    const Life &life = lives.at(tensor);
    return life.bytes == 0 || life.lastUse >= peakTime;
  }
  bool outlivesPeak(Value tensor) const {
    const Life &life = lives.at(tensor);
    return life.bytes > 0 && life.lastUse > peakTime;
  }

  struct Life {
    /// Time counts ops, and reaches 0 at the terminator.
    int64_t lastUse;
    /// Arguments, constants and returned tensors count as 0, since they are not in the arena.
    int64_t bytes = 0;
  };
  DenseMap<Value, Life> lives;
  int64_t peak = 0;
  Operation *peakOp = nullptr;
  int64_t peakTime = 0;
  /// The pressure in the body of `peakOp`, if that is a scan.
  std::unique_ptr<MemoryPressure> insidePeak;
};

struct Candidate {
  Value tensor;
  Operation *nextUser = nullptr;
  /// The ops that compute the tensor again, in topological order.
  llvm::SmallSetVector<Operation *, 16> recipe = {};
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

  struct Outcome {
    size_t steps = 0;
    /// The number of steps after which the peak was lowest.
    size_t bestSteps = 0;
  };

  /// Rematerializes up to `maxSteps` tensors.
  Outcome run(int64_t percent, size_t maxSteps) {
    MemoryPressure pressure(function.front(), bytesOfType);
    int64_t lowest = pressure.peak;
    int64_t wanted = lowest * percent / 100;
    Outcome outcome;
    while (outcome.steps < maxSteps && lowest > wanted) {
      Candidate candidate = chooseAt(pressure, 1);
      allowedWork -= candidate.work;
      if (!candidate.tensor || allowedWork < 0)
        break;
      apply(candidate);
      ++outcome.steps;
      pressure = MemoryPressure(function.front(), bytesOfType);
      if (pressure.peak < lowest)
        std::tie(lowest, outcome.bestSteps) = std::pair(pressure.peak, outcome.steps);
    }
    return outcome;
  }

private:
  void forget(Operation &op) {
    if (auto scan = dyn_cast<vt::ScanOp>(op))
      for (Operation &inner : scan.getBody().front())
        forget(inner);
    llvm::erase(families[repeats.lookup(&op).family], &op);
    repeats.erase(&op);
    works.erase(&op);
  }

  void eraseUnused(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
      if (op.use_empty() && op.getNumResults() > 0) {
        forget(op);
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
                   size_t depth) {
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
    auto [work, isNew] = works.try_emplace(op);
    if (isNew || isa<vt::ScanOp>(op))
      work->second = workOf(*op);
    candidate.work += work->second;
    return true;
  }

  Candidate chooseAt(const MemoryPressure &pressure, double iterations) {
    Candidate best;
    if (auto scan = dyn_cast<vt::ScanOp>(pressure.peakOp))
      best = chooseAt(*pressure.insidePeak, iterations * static_cast<double>(scan.getLength()));
    for (Operation &op :
         llvm::make_range(pressure.peakOp->getBlock()->begin(), pressure.peakOp->getIterator()))
      for (Value tensor : op.getResults()) {
        if (!pressure.outlivesPeak(tensor))
          continue;
        Candidate candidate{.tensor = tensor,
                            .nextUser = nextUserOf(tensor, pressure.peakOp),
                            .savedBytes = pressure.sizeOf(tensor)};
        if (candidate.nextUser == pressure.peakOp || !addToRecipe(&op, pressure, candidate, 0))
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
      if (own.family == 0) {
        own.family = families.size();
        families.push_back({op});
      }
      Repeat repeat{own.family, workOfRun};
      Operation *copy = builder.clone(*op, copies);
      repeats[copy] = repeat;
      if (!isa<vt::ReshapeOp>(copy))
        copy->setDiscardableAttr(vt::kRematerializedAttr, builder.getUnitAttr());
      // All later uses of the op, or of its other copies, switch to this copy.
      for (Operation *sibling : families[repeat.family])
        sibling->replaceUsesWithIf(copy->getResults(), [&](OpOperand &use) {
          return copy->isBeforeInBlock(use.getOwner()) && use.getOwner() != block.getTerminator();
        });
      families[repeat.family].push_back(copy);
    }
    eraseUnused(block);
  }

  struct Repeat {
    /// An index into `families`.
    size_t family = 0;
    double workOfRun = 0;
  };

  func::FuncOp function;
  double allowedWork = 0;
  DenseMap<Operation *, Repeat> repeats;
  /// Each family is an op and all its copies. The first is empty, and stands for having no copies.
  std::vector<SmallVector<Operation *, 2>> families = decltype(families)(1);
  /// These are caches. The work of a scan is not taken from one, because its body may change.
  DenseMap<Operation *, double> works;
  DenseMap<Type, int64_t> bytesOfType;
};

/// A quantizer that runs again often has to give only one of its directions each time.
void dropUnusedBlocks(vt::GroupOp group) {
  auto isUnused = [](Value result) { return vt::blocksOf(result) && result.use_empty(); };
  if (llvm::none_of(group.getResults(), isUnused))
    return;
  Operation *yield = group.getEpilogue().front().getTerminator();
  SmallVector<Value> kept, scalars;
  SmallVector<Attribute> loops;
  for (auto [result, scalar, at] :
       llvm::zip_equal(group.getResults(), yield->getOperands(), group.getResultLoops()))
    if (!isUnused(result)) {
      kept.push_back(result);
      scalars.push_back(scalar);
      loops.push_back(at);
    }
  yield->setOperands(scalars);
  OpBuilder builder(group);
  auto pruned = vt::GroupOp::create(builder, group.getLoc(), ValueRange(kept).getTypes(),
                                    group->getOperands(), group.getProperties(),
                                    llvm::to_vector(group->getDiscardableAttrs()));
  pruned.getEpilogue().takeBody(group.getEpilogue());
  pruned.setResultLoopsAttr(builder.getArrayAttr(loops));
  if (llvm::none_of(kept, [](Value result) { return vt::blocksOf(result); }))
    pruned.setKind(vt::GroupKind::Map);
  for (auto [old, result] : llvm::zip_equal(kept, pruned.getResults()))
    old.replaceAllUsesWith(result);
  group.erase();
}

struct RematerializePass : impl::RematerializePassBase<RematerializePass> {
  void runOnOperation() override {
    auto percent = getOperation()->getAttrOfType<IntegerAttr>(vt::kKeptPercentAttr);
    if (!percent)
      return;
    // A step may raise the peak before later ones lower it, so a dry run finds where to stop.
    size_t maxSteps = 0;
    getOperation().walk([&](vt::GroupOp) { maxSteps += 4; });
    OwningOpRef<func::FuncOp> dryRun = getOperation().clone();
    auto [steps, bestSteps] = Rematerializer(*dryRun).run(percent.getInt(), maxSteps);
    if (steps == bestSteps)
      getOperation().getBody().takeBody(dryRun->getBody());
    else
      Rematerializer(getOperation()).run(percent.getInt(), bestSteps);
    getOperation().walk(dropUnusedBlocks);
  }
};

} // namespace

} // namespace voltaic::schedule
