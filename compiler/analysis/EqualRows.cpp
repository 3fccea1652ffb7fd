#include "compiler/analysis/EqualRows.h"

#include "compiler/ir/GraphBuilder.h"
#include "compiler/ir/GraphPass.h"

#include <llvm/ADT/TypeSwitch.h>

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;
using mlir::func::FuncOp;

namespace {

constexpr llvm::StringLiteral kDrawsNoise = "draws noise for each row";
constexpr llvm::StringLiteral kDependsOnPlace = "may depend on a row's place in the batch";

/// Walks back from results with rows. Along the rows' axis, each tensor on the way must come from
/// the batch, row by row, or be the same at every place.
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
  struct Demand {
    Value tensor;
    int64_t axis;
    Cause blame;
  };

  // Each of these says whether the demand may still be met.

  bool follow(Value tensor, int64_t axis) {
    if (shapeOf(tensor)[axis] > 1 && seen.insert({tensor, axis}).second)
      pending.push_back({tensor, axis, current->blame});
    return true;
  }

  /// `axes` has the result's axis for each of the operand's.
  bool followIfAmong(Value operand, llvm::ArrayRef<int64_t> axes) {
    const auto *found = llvm::find(axes, current->axis);
    return found == axes.end() || follow(operand, found - axes.begin());
  }

  bool visit(Operation *op) {
    const int64_t axis = current->axis;
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case([&](BatchOp marker) {
          return llvm::isa<mlir::BlockArgument>(marker.getInput())
                     ? axis == 0
                     : follow(marker.getInput(), axis);
        })
        .Case([](ConstantOp constant) { return constant.getValue().isSplat(); })
        .Case([&](IotaOp iota) { return iota.getAxisAttr().getInt() != axis; })
        .Case([&](ElementwiseOp) {
          return llvm::all_of(op->getOperands(), [&](Value one) { return follow(one, axis); });
        })
        .Case([&](BroadcastOp view) { return followIfAmong(view.getInput(), view.getAxes()); })
        .Case([&](TransposeOp view) { return follow(view.getInput(), view.getAxes()[axis]); })
        .Case([&](ContractOp sum) {
          return followIfAmong(sum.getLhs(), sum.getLhsLoops()) &&
                 followIfAmong(sum.getRhs(), sum.getRhsLoops());
        })
        .Case<ReshapeOp, WindowOp, SpreadOp, ReduceOp, GatherOp, ScatterAddOp, ScanOp>(
            [&](auto one) { return visit(one); })
        .Default(false);
  }

  bool visit(ReshapeOp op) {
    const int64_t before = llvm::product_of(shapeOf(op).take_front(current->axis));
    int64_t passed = 1;
    for (auto [axis, size] : llvm::enumerate(shapeOf(op.getInput()))) {
      if (passed == before && size % count == 0)
        return follow(op.getInput(), static_cast<int64_t>(axis));
      passed *= size;
    }
    return false;
  }

  /// The axis must pass through the map whole, and take part in no other index.
  bool visitMap(Operation *op, mlir::AffineMap map) {
    Value input = op->getOperand(0);
    for (auto [position, index] : llvm::enumerate(map.getResults())) {
      auto loop = llvm::dyn_cast<mlir::AffineDimExpr>(index);
      if (!loop)
        continue;
      std::pair<int64_t, int64_t> axes{position, loop.getPosition()};
      auto [from, to] = llvm::isa<WindowOp>(op) ? axes : std::pair(axes.second, axes.first);
      auto usesLoop = [&](mlir::AffineExpr one) { return one.isFunctionOfDim(loop.getPosition()); };
      if (to == current->axis && shapeOf(input)[from] == shapeOf(current->tensor)[to] &&
          llvm::count_if(map.getResults(), usesLoop) == 1)
        return follow(input, from);
    }
    return false;
  }
  bool visit(WindowOp op) { return visitMap(op, op.getMap()); }
  bool visit(SpreadOp op) { return visitMap(op, op.getMap()); }

  bool visit(ReduceOp op) {
    int64_t axis = current->axis;
    for (int64_t summed : op.getAxes())
      axis += summed <= axis ? 1 : 0;
    return follow(op.getInput(), axis);
  }

  bool visit(GatherOp op) {
    const int64_t axis = current->axis;
    if (axis >= rankOf(op.getIds()))
      return follow(op.getTable(), axis + rankOf(op.getTable()) - rankOf(op));
    return follow(op.getIds(), axis) &&
           (axis >= op.getSharedAttr().getInt() || follow(op.getTable(), axis));
  }

  bool visit(ScatterAddOp op) {
    const int64_t axis = current->axis;
    const int64_t shared = op.getSharedAttr().getInt();
    if (axis > shared)
      return follow(op.getUpdates(), axis + rankOf(op.getUpdates()) - rankOf(op));
    return axis < shared && follow(op.getUpdates(), axis) && follow(op.getIds(), axis);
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
    // The turns are the rows. One that draws gets its own number as an item.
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

/// What a metric's sum or weight adds up: a tensor with the batch first or, for a weight that
/// counts the live rows' elements, the scalar number of those in a row. Null for a `record`.
Value termsOf(Value total) {
  if (auto sum = total.getDefiningOp<ReduceOp>())
    return sum.getLive() ? sum.getInput() : nullptr;
  auto convert = total.getDefiningOp<ConvertOp>();
  auto product = convert ? convert.getInput().getDefiningOp<MulOp>() : nullptr;
  return product ? product.getRhs() : nullptr;
}

struct ShareEqualRows : GraphPass<ShareEqualRows> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ShareEqualRows)
  static constexpr llvm::StringLiteral kName = "vt-share-equal-rows";
  static constexpr llvm::StringLiteral kSummary =
      "Lets the runtime compute equal rows once, where that keeps the bits";

  static mlir::LogicalResult runOnGraph(mlir::Block &graph) {
    auto entry = llvm::cast<FuncOp>(graph.getParentOp());
    if (findObstacleToSharing(entry))
      return mlir::success();
    mlir::Builder builder(entry.getContext());
    entry->setAttr(kRowsAlikeAttr, builder.getUnitAttr());
    for (unsigned result : llvm::seq(entry.getNumResults())) {
      mlir::OpOperand &returned = returnedBy(entry)[result];
      if (!hasRole(returned, schema::isMetric))
        continue;
      Value terms = termsOf(returned.get());
      mlir::DictionaryAttr attributes =
          portAttributes(entry.getContext(),
                         hasRole(returned, schema::Role::MetricSum) ? schema::Role::RowTerms
                                                                    : schema::Role::RowWeights,
                         portOf(returned).getName());
      // Ahead of the checks, whose number may differ between the specializations of an entry.
      const unsigned place =
          llvm::find_if(returnedBy(entry),
                        [](mlir::OpOperand &one) { return hasRole(one, schema::isCheck); }) -
          returnedBy(entry).begin();
      graph.getTerminator()->insertOperands(place, terms);
      if (failed(entry.insertResult(place, terms.getType(), attributes)))
        return mlir::failure();
    }
    return mlir::success();
  }
};

} // namespace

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
    if (hasRole(result, schema::isMetric) && !termsOf(result.get()))
      return Cause{entry.getLoc(), "has a `record`, which is taken batch by batch"};
  return std::nullopt;
}

std::unique_ptr<mlir::Pass> createShareEqualRowsPass() {
  return std::make_unique<ShareEqualRows>();
}

} // namespace voltaic::vt
