// Lowers a function's peak of memory: a tensor that only waits while the peak lasts is dropped, and
// its kernels run again just before its next use.
#include "compiler/ir/GraphPass.h"
#include "compiler/ir/PlanOps.h"
#include "compiler/schedule/Passes.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// Of the function's own work. Repeating more than this gains little memory.
constexpr double kMostRepeatedWork = 2;
constexpr size_t kMostKernelsInRecipe = 64;

double workOf(Operation &op) {
  // Any other kernel waits for memory, about as long for each point as for this many FLOPs.
  constexpr double kWorkOfPoint = 32;
  if (auto group = dyn_cast<vt::GroupOp>(op))
    return group.getFlops() + kWorkOfPoint * ShapedType::getNumElements(
                                                 group.getFlops() > 0 ? vt::Shape(group.getSizes())
                                                                      : group.getLoopSizes());
  double work = 0;
  if (auto scan = dyn_cast<vt::ScanOp>(op))
    for (Operation &inner : scan.getBody().front())
      work += static_cast<double>(scan.getLength()) * workOf(inner);
  return work;
}

/// When the temporaries of a block are alive. Sizes are in elements.
class Lives {
public:
  explicit Lives(Block &block) : block(block) {
    for (Operation &op : block)
      for (Value tensor : llvm::concat<Value>(op.getOperands(), op.getResults()))
        lastUses[tensor] = &op;
    int64_t alive = 0;
    for (Operation &op : block) {
      for (Value result : op.getResults())
        alive += sizeOf(result);
      auto scan = dyn_cast<vt::ScanOp>(op);
      int64_t inside = scan ? Lives(scan.getBody().front()).peak : 0;
      if (!fullest || alive + inside > peak)
        std::tie(peak, fullest) = std::pair(alive + inside, &op);
      for (Value tensor : llvm::SmallSetVector<Value, 8>(
               llvm::from_range, llvm::concat<Value>(op.getOperands(), op.getResults())))
        alive -= lastUses.at(tensor) == &op ? sizeOf(tensor) : 0;
    }
  }

  /// 0 for what lies elsewhere than in the arena.
  int64_t sizeOf(Value tensor) const {
    Operation *producer = tensor.getDefiningOp();
    bool isTemporary =
        producer && !isa<vt::ConstantOp>(producer) && lastUses.at(tensor) != block.getTerminator();
    return isTemporary ? vt::typeOf(tensor).getNumElements() : 0;
  }
  bool lastsUntil(Value tensor, Operation *op) const {
    return sizeOf(tensor) == 0 || !lastUses.at(tensor)->isBeforeInBlock(op);
  }

  int64_t peak = 0;
  Operation *fullest = nullptr;

private:
  Block &block;
  DenseMap<Value, Operation *> lastUses;
};

struct Eviction {
  Value tensor;
  Operation *nextUser = nullptr;
  /// Each after those that it reads.
  llvm::SetVector<Operation *> recipe = {};
  double work = 0;
  int64_t gain = 0;
  double merit = 0;
};

class Evictor {
public:
  explicit Evictor(func::FuncOp function) : function(function) {
    // A reshape keeps its input alive, so each goes just before its one user.
    SmallVector<vt::ReshapeOp> reshapes;
    function.walk([&](vt::ReshapeOp reshape) { reshapes.push_back(reshape); });
    for (vt::ReshapeOp reshape : llvm::reverse(reshapes))
      for (OpOperand &use : llvm::make_early_inc_range(reshape->getUses()))
        use.set(OpBuilder(use.getOwner()).clone(*reshape)->getResult(0));
    eraseUnused(function.front());
    for (Operation &op : function.front())
      allowedWork += kMostRepeatedWork * workOf(op);
  }

  /// Returns after how many of its steps, at most `steps`, the peak was lowest.
  size_t run(int64_t percent, size_t steps) {
    int64_t lowest = Lives(function.front()).peak;
    int64_t wanted = lowest * percent / 100;
    size_t best = 0;
    for (size_t step = 1; step <= steps && lowest > wanted; ++step) {
      Eviction eviction = chooseIn(function.front(), 1);
      allowedWork -= eviction.work;
      if (!eviction.tensor || allowedWork < 0)
        break;
      apply(eviction);
      if (int64_t peak = Lives(function.front()).peak; peak < lowest)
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

  bool addToRecipe(Operation *op, const Lives &lives, Eviction &eviction, size_t depth) const {
    if (eviction.recipe.contains(op))
      return true;
    if (depth + eviction.recipe.size() >= kMostKernelsInRecipe)
      return false;
    for (Value operand : op->getOperands()) {
      if (lives.lastsUntil(operand, lives.fullest))
        continue;
      // Keeping a small operand is better than computing that again too.
      if (4 * lives.sizeOf(operand) <= lives.sizeOf(eviction.tensor))
        eviction.gain -= lives.sizeOf(operand);
      else if (!addToRecipe(operand.getDefiningOp(), lives, eviction, depth + 1))
        return false;
    }
    eviction.recipe.insert(op);
    eviction.work += workOf(*op);
    return true;
  }

  Eviction chooseIn(Block &block, double turns) const {
    Lives lives(block);
    Eviction best;
    if (auto scan = dyn_cast<vt::ScanOp>(lives.fullest))
      best = chooseIn(scan.getBody().front(), turns * static_cast<double>(scan.getLength()));
    for (Operation &op : llvm::make_range(block.begin(), lives.fullest->getIterator()))
      for (Value tensor : op.getResults()) {
        Eviction eviction{.tensor = tensor,
                          .nextUser = nextUserOf(tensor, lives.fullest),
                          .gain = lives.sizeOf(tensor)};
        if (eviction.gain == 0 || !eviction.nextUser || eviction.nextUser == lives.fullest ||
            !addToRecipe(&op, lives, eviction, 0))
          continue;
        eviction.work *= turns;
        // Joining a run of repeated kernels counts as its whole work, which keeps the runs even.
        eviction.merit = static_cast<double>(eviction.gain) /
                         (1 + eviction.work + repeats.lookup(eviction.nextUser).workOfRun);
        if (eviction.merit > best.merit)
          best = std::move(eviction);
      }
    return best;
  }

  void apply(const Eviction &eviction) {
    Block &block = *eviction.nextUser->getBlock();
    double workOfRun = eviction.work + repeats.lookup(eviction.nextUser).workOfRun;
    OpBuilder builder(eviction.nextUser);
    IRMapping copies;
    for (Operation *op : eviction.recipe) {
      Repeat &own = repeats[op];
      if (own.identity == 0)
        own.identity = ++identities;
      Repeat repeat{own.identity, workOfRun};
      Operation *copy = builder.clone(*op, copies);
      repeats[copy] = repeat;
      if (!isa<vt::ReshapeOp>(copy))
        copy->setDiscardableAttr(vt::kRepeatedAttr, builder.getUnitAttr());
      // The copy serves all later users, also those of later copies.
      for (Operation &twin : block)
        if (&twin != copy && repeats.lookup(&twin).identity == repeat.identity)
          twin.replaceUsesWithIf(copy->getResults(), [&](OpOperand &use) {
            return copy->isBeforeInBlock(use.getOwner()) && use.getOwner() != block.getTerminator();
          });
    }
    eraseUnused(block);
  }

  struct Repeat {
    /// Equal for an op and all its copies; 0 for one that has none.
    size_t identity = 0;
    double workOfRun = 0;
  };

  func::FuncOp function;
  double allowedWork = 0;
  DenseMap<Operation *, Repeat> repeats;
  size_t identities = 0;
};

} // namespace

void evict(func::FuncOp function) {
  auto percent = function->getAttrOfType<IntegerAttr>(vt::kKeptPercentAttr);
  if (!percent)
    return;
  // A step may raise the peak before later ones lower it, so a trial finds where to stop.
  size_t mostSteps = 0;
  function.walk([&](vt::GroupOp) { mostSteps += 4; });
  OwningOpRef<func::FuncOp> trial = function.clone();
  size_t steps = Evictor(*trial).run(percent.getInt(), mostSteps);
  Evictor(function).run(percent.getInt(), steps);
}

} // namespace voltaic::schedule
