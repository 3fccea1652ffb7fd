#include "compiler/analysis/EqualRows.h"

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

namespace {

constexpr llvm::StringLiteral kDrawsNoise = "draws noise for each row";
constexpr llvm::StringLiteral kDependsOnPlace = "may depend on a row's place in the batch";

/// Walks back from results with rows. Along the rows' axis, each tensor on the way must either come
/// from the batch, row by row, or be the same at every index.
class RowWalk {
public:
  explicit RowWalk(int64_t count) : count(count) {}

  std::optional<Cause> from(Value result) {
    current = Demand{result, 0, {result.getLoc(), kDependsOnPlace}};
    follow(result, 0);
    while (!pending.empty()) {
      current = pending.pop_back_val();
      Operation *op = current->tensor.getDefiningOp();
      if (op && current->blame.how != kDrawsNoise)
        current->blame = {op->getLoc(),
                          llvm::isa<Threefry0Op, Threefry1Op>(op) ? kDrawsNoise : kDependsOnPlace};
      if (!(op ? visit(op) : visit(llvm::cast<mlir::BlockArgument>(current->tensor))))
        return current->blame;
    }
    return std::nullopt;
  }

private:
  /// Equal rows must give equal slices of `tensor` along `axis`. If not, `blame` is reported.
  struct Demand {
    Value tensor;
    int64_t axis;
    Cause blame;
  };

  // Each function below queues what the current demand needs, and returns false if it cannot be
  // met.

  bool follow(Value tensor, int64_t axis) {
    if (shapeOf(tensor)[axis] > 1 && seen.insert({tensor, axis}).second)
      pending.push_back({tensor, axis, current->blame});
    return true;
  }

  bool visit(Operation *op) {
    if (auto marker = llvm::dyn_cast<BatchOp>(op))
      return llvm::isa<mlir::BlockArgument>(marker.getInput())
                 ? current->axis == 0
                 : follow(marker.getInput(), current->axis);
    if (auto scan = llvm::dyn_cast<ScanOp>(op))
      return visit(scan);
    auto indexed = llvm::dyn_cast<IndexedOp>(op);
    std::optional<Shape> axes =
        indexed ? indexed.getIterationSpace().operandAxes(current->axis, count, Match::Exact)
                : std::nullopt;
    return axes && llvm::all_of_zip(op->getOperands(), *axes, [&](Value operand, int64_t axis) {
             return axis == kInvariant || follow(operand, axis);
           });
  }

  bool followCarried(ScanOp op, unsigned index) {
    return follow(op.getOperand(index), current->axis) &&
           follow(op.getYield()->getOperand(index), current->axis);
  }

  bool visit(ScanOp op) {
    const unsigned index = llvm::cast<mlir::OpResult>(current->tensor).getResultNumber();
    if (index < op.getCarriedCount())
      return followCarried(op, index);
    if (current->axis > 0)
      return follow(op.getYield()->getOperand(index), current->axis - 1);
    // The iterations are the rows. One that draws noise gets its own number as an item.
    for (auto [sequence, item] :
         llvm::zip(op.getSequences(), op.getBody().getArguments().drop_front(op.getCarriedCount())))
      if (llvm::any_of(item.getUsers(), llvm::IsaPred<Threefry0Op, Threefry1Op>) &&
          sequence.getDefiningOp<IotaOp>()) {
        current->blame.how = kDrawsNoise;
        return false;
      }
    return op.getCarriedCount() == 0 &&
           llvm::all_of(op.getSequences(), [&](Value one) { return follow(one, 0); });
  }

  bool visit(mlir::BlockArgument argument) {
    auto scan = llvm::dyn_cast<ScanOp>(argument.getOwner()->getParentOp());
    const unsigned index = argument.getArgNumber();
    if (!scan)
      return false;
    if (index < scan.getCarriedCount())
      return followCarried(scan, index);
    return follow(scan.getOperand(index), current->axis + (scan.isSequence(index) ? 1 : 0));
  }

  int64_t count;
  std::optional<Demand> current;
  llvm::SmallVector<Demand> pending;
  llvm::DenseSet<std::pair<Value, int64_t>> seen;
};

} // namespace

Value termsOfMetric(Value total) {
  if (auto sum = total.getDefiningOp<ReduceOp>())
    return sum.getLive() ? sum.getInput() : nullptr;
  auto convert = total.getDefiningOp<ConvertOp>();
  auto product = convert ? convert.getInput().getDefiningOp<MulOp>() : nullptr;
  return product ? product.getRhs() : nullptr;
}

std::optional<Cause> findRowDifference(FuncOp entry) {
  auto markers = entry.getOps<BatchOp>();
  if (markers.empty())
    return Cause{entry.getLoc(), "has rows that interact"};
  llvm::SmallVector<Value> roots;
  for (mlir::OpOperand &result : returnedBy(entry))
    if (hasRole(result, schema::Role::Prediction) && rankOf(result.get()) > 0)
      roots.push_back(result.get());
  // Before differentiation, only the sums of the loss and the metrics are bounded.
  for (ReduceOp sum : entry.getOps<ReduceOp>())
    if (sum.getLive())
      roots.push_back(sum.getInput());
  RowWalk walk(shapeOf(*markers.begin()).front());
  for (Value root : roots)
    if (auto difference = walk.from(root))
      return difference;
  return std::nullopt;
}

std::optional<Cause> findObstacleToSharing(FuncOp entry) {
  if (llvm::any_of(returnedBy(entry), [](auto &result) { return !portOf(result); }))
    return Cause{entry.getLoc(), "changes the state"};
  if (auto difference = findRowDifference(entry))
    return difference;
  for (mlir::OpOperand &result : returnedBy(entry))
    if (hasRole(result, schema::isMetric) && !termsOfMetric(result.get()))
      return Cause{entry.getLoc(), "has a `record`, which is taken batch by batch"};
  return std::nullopt;
}

} // namespace voltaic::vt
